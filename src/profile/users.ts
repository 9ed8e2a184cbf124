// People and CI systems: a list var gives each a certificate with no group, and a binding to its name.
import { fail } from "../errors.js";
import { KEY_TYPES, keyTypeOf, publicPem, readPublicKey } from "../pki/keys.js";
import { isPublicKeyBlock, scanPem } from "../pki/pem.js";
import { DAY, MINUTE } from "../text/time.js";
import { quote, some } from "../text/words.js";
import { expandKubeconfig } from "./components.js";
import type { Expansion } from "./expansion.js";
import { DURATION, type Form, NAMESPACE, pattern } from "./fields.js";
import type { Outputs } from "./outputs.js";
import {
  type CertificateSpec,
  type Spec,
  USER_COMPONENT,
  userId,
  type UserRules,
  type UserSpec,
  type Where,
} from "./spec.js";
import { asList, type ListItem } from "./vars.js";

const MAX_USERS = 10_000;
const MAX_NAMESPACES = 100;
const DEFAULT_TTL = 90 * DAY;
/** No colon, so it is none of Kubernetes' system: names, and has no mark of a generation. */
const USER_NAME = pattern(
  "a valid user name",
  /^(?!.*@[0-9a-f]{16}$)[\p{L}\p{N}][\p{L}\p{M}\p{N}._@+'=-]{0,99}$/u,
  "Use up to 100 letters, digits and . _ @ + ' = -, starting with a letter or digit. An e-mail address will do.",
);
const OF_KUBERNETES = /^(system:|kubernetes|kubelet|kube-)/i;
const ROLE = pattern("the name of a ClusterRole", /^(?!\.\.?$)[^\s\p{C}/%]{1,253}$/u, "Give one such as view or edit.");
const SWITCH = pattern("true or false", /^(true|false)$/i, "Write true or false.");

type Declared = Pick<Spec, "authorities" | "keyPairs" | "certificates">;

function checked<T>(form: Form<T>, text: string, where: Where): T {
  return form.parse(text) ?? fail("var", `${quote(text)} is not ${form.what}.`, form.remedy(text), where());
}

/** The text is never quoted: it may be a private key. */
function readUsersKey(text: string, where: Where): Pick<UserSpec, "publicKey"> & Pick<CertificateSpec, "key"> {
  const [block, second] = scanPem(text).blocks;
  const key = block && !second && isPublicKeyBlock(block) ? readPublicKey(block.pem) : undefined;
  if (key === undefined)
    fail(
      "var",
      "publicKey is not one PEM public key.",
      "From a request, this prints it: openssl req -in FILE -pubkey -noout",
      where(),
    );
  const type = KEY_TYPES.find((each) => each === keyTypeOf(key));
  if (type === undefined)
    fail("var", `The user's key is ${keyTypeOf(key)}.`, `Have them make one of: ${some(KEY_TYPES)}.`, where());
  return { publicKey: publicPem(key), key: type };
}

function expandUser(
  expansion: Expansion,
  item: ListItem,
  authority: string,
  taken: ReadonlySet<string>,
  where: Where,
): CertificateSpec & { user: UserSpec } {
  const {
    name,
    role,
    namespace = [],
    ttl,
    autoRenew,
    publicKey,
    ...others
  } = typeof item === "string" ? { name: item } : item;
  const refuse = (message: string, remedy: string): never => fail("var", message, remedy, where());
  if (OF_KUBERNETES.test(name) || taken.has(name))
    refuse(`The name ${quote(name)} belongs to ${taken.has(name) ? "the install" : "Kubernetes"}.`, "Choose another.");
  checked(USER_NAME, name, where);
  for (const field of Object.keys(others))
    refuse(`A user has no field ${field}.`, "It takes name, role, namespace, ttl, autoRenew and publicKey.");
  const namespaces = [...new Set([namespace].flat())].map((each) => checked(NAMESPACE, each, where));
  if (namespaces.length > MAX_NAMESPACES)
    fail("limit", `${name} has over ${MAX_NAMESPACES} namespaces.`, "Bind the role in the whole cluster.", where());
  if (typeof item === "object" && item.namespace !== undefined && namespaces.length === 0)
    refuse(`The namespaces of ${name} are an empty list.`, "Name one, or for the whole cluster leave the field out.");
  const validity = ttl === undefined ? DEFAULT_TTL : checked(DURATION, ttl, where);
  if (validity < 10 * MINUTE)
    refuse(`The ttl of ${name} is under 10 minutes.`, "Raise it. In a duration, m is minutes.");
  const own = publicKey === undefined ? undefined : readUsersKey(publicKey, where);
  return {
    id: userId(name),
    component: USER_COMPONENT,
    member: undefined,
    user: {
      name,
      role: checked(
        ROLE,
        role ?? refuse(`The user ${name} has no role.`, `Write it as {name: ${name}, role: view}.`),
        where,
      ),
      namespaces,
      ttl,
      renews: /^t/i.test(checked(SWITCH, String(autoRenew ?? false), where)),
      publicKey: own?.publicKey,
    },
    authority,
    role: "client",
    cn: name,
    o: [],
    sans: [],
    sanVars: [],
    key: own?.key ?? expansion.keyTypeOf(expansion.root.at("users")),
    validity,
    file: "",
    kubeconfig: undefined,
    where,
  };
}

/** The names by which a command could mean something else. */
function takenNames({ root }: Expansion, { authorities, keyPairs, certificates }: Declared): Set<string> {
  const cns = [...certificates.values()].map(({ cn }) => cn);
  return new Set([
    USER_COMPONENT,
    "all",
    ...root.at("components").keys(),
    ...authorities.keys(),
    ...keyPairs.keys(),
    ...cns,
  ]);
}

/** Adds their bindings to `outputs`, and gives their certificates. */
export function expandUsers(
  expansion: Expansion,
  declared: Declared,
  outputs: Outputs,
): { rules: UserRules; certificates: CertificateSpec[] } {
  const { root } = expansion;
  const { scope } = root;
  const section = root.at("users");
  const list = scope.profile.usersVar;
  const [only, second] = declared.authorities.keys();
  const authority = section.has("authority")
    ? expansion.reference(section, "authority", "authorities")
    : second
      ? undefined
      : only;
  const items = list === undefined ? [] : asList(scope.lookup(list, ["users", "var"]));
  const whereOf =
    (index: number): Where =>
    () =>
      scope.set.origins.get(list ?? "")?.(index) ??
      (scope.set.values.has(list ?? "") ? `the stored var ${list ?? ""}` : root.where("vars", list ?? "", index));
  if (items.length > MAX_USERS)
    fail("limit", `There are over ${MAX_USERS} users.`, "Use OIDC for so many.", whereOf(0)());

  const taken = items.length > 0 ? takenNames(expansion, declared) : new Set<string>();
  const listed = new Map<string, UserSpec>();
  const holders = new Map<string, string>();
  const certificates = items.map((item, index) => {
    const where = whereOf(index);
    const source = declared.authorities.get(authority ?? "")?.source;
    if (authority === undefined || source?.kind === "mirror")
      fail(
        "profile",
        "The profile does not say which authority signs users.",
        "Add users: {authority: NAME}.",
        where(),
      );
    const certificate = expandUser(expansion, item, authority, taken, where);
    const { name, publicKey } = certificate.user;
    if (listed.has(name) || declared.certificates.has(certificate.id))
      fail("var", `The user ${name} is listed twice.`, "List it once.", where());
    if (publicKey !== undefined && source?.kind === "signer")
      fail(
        "var",
        `${name} holds the key, and a cluster's signer issues for ${authority}.`,
        "Let certgen make the key.",
        where(),
      );
    const twin = holders.get(publicKey ?? "");
    if (twin) fail("var", `${name} has the same key as ${twin}.`, "Have its owner make another key.", where());
    if (publicKey !== undefined) holders.set(publicKey, name);
    listed.set(name, certificate.user);
    outputs.addUser(section, certificate.user, JSON.stringify(item), where);
    return certificate;
  });

  const others = [...declared.certificates.values()];
  const servers = others.filter(({ role }) => role !== "client");
  const client = { role: "client", component: USER_COMPONENT, member: undefined, authority: authority ?? "" } as const;
  const kubeconfig =
    section.has("server") && authority !== undefined
      ? expandKubeconfig(expansion, section, client, servers)
      : others.find((each) => each.authority === authority && each.kubeconfig && !each.member)?.kubeconfig;
  const isUsed = items.length > 0 || scope.set.values.has(list ?? "");
  return {
    rules: { list, authority, cluster: expansion.clusterOf(section), kubeconfig, isUsed, listed },
    certificates,
  };
}
