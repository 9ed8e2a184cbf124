// One context of a kubeconfig, read as client-go reads it. The Kubernetes client's own reader drops fields in silence.
import { dirname, resolve } from "node:path";
import type { Cluster, User } from "@kubernetes/client-node/dist/config_types.js";
import * as z from "zod/mini";
import { fail } from "../errors.js";
import { MIB, readBytes } from "../files/read.js";
import { quote, suggest } from "../text/words.js";
import { digMapping } from "../yaml/read.js";
import { checkShape } from "../yaml/shape.js";
import type { ExecPlugin } from "./exec-plugin.js";
import { proxyFor, proxyUrl } from "./proxies.js";

/** One way into one cluster: what the Kubernetes client takes, and beside that what it does not. */
export interface Route {
  readonly cluster: Cluster & {
    readonly plain?: boolean | undefined;
    /** For the proxy's CONNECT, and never for the server. */
    readonly proxyHeaders?: Readonly<Record<string, readonly string[]>> | undefined;
  };
  readonly user: User & {
    readonly tokenFile?: string | undefined;
    readonly plugin?: ExecPlugin | undefined;
    readonly impersonation?: Readonly<Record<string, string[]>>;
  };
}

/** An item of a kubeconfig's `clusters`, `users` or `contexts`. */
export interface NamedEntry {
  readonly name: string;
  readonly file: string;
  readonly body: unknown;
}

// To kubectl, which reads YAML 1.1, yes and on are true as well.
const [text, flag, texts] = [
  z.nullish(z.string()),
  z.nullish(z.union([z.boolean(), z.stringbool()])),
  z.nullish(z.array(z.string())),
];

const CLUSTER = z.object({
  server: z.string(),
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": flag,
  "tls-server-name": text,
  "proxy-url": text,
  "disable-compression": flag,
  extensions: z.nullish(z.array(z.object({ name: text, extension: z.optional(z.unknown()) }))),
});

const USER = z.object({
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  token: text,
  tokenFile: text,
  // The Kubernetes client's spelling.
  "token-file": text,
  username: text,
  password: text,
  as: text,
  "as-uid": text,
  "as-groups": texts,
  "as-user-extra": z.nullish(z.record(z.string(), texts)),
  "auth-provider": z.nullish(z.object({ name: text, config: z.nullish(z.record(z.string(), z.string())) })),
  exec: z.nullish(
    z.object({
      apiVersion: text,
      command: z.string(),
      args: texts,
      env: z.nullish(z.array(z.object({ name: z.string(), value: text }))),
      installHint: text,
      provideClusterInfo: flag,
      interactiveMode: z.nullish(z.enum(["Never", "IfAvailable", "Always"])),
    }),
  ),
});

type UserFields = z.output<typeof USER>;

const PROVIDERS = ["oidc", "gcp", "azure"];
const EXEC_API = "client.authentication.k8s.io";

/** To Go, an empty field is one that is not set. */
const given = (value: string | null | undefined): string | undefined =>
  value === "" ? undefined : (value ?? undefined);

function pathIn({ file }: NamedEntry, path: string | null | undefined): string | undefined {
  return path ? resolve(dirname(file), path) : undefined;
}

function refuse(entry: NamedEntry, kind: string, message: string, remedy: string): never {
  fail("cluster", message, remedy, `${entry.file}: ${kind} ${entry.name}`);
}

function fieldsOf<T extends z.ZodMiniType>(schema: T, entry: NamedEntry, kind: string): z.output<T> {
  return checkShape(schema, entry.body ?? {}, "cluster", () => `${entry.file}: ${kind} ${entry.name}`);
}

function readCluster(entry: NamedEntry, fields: z.output<typeof CLUSTER>): Route["cluster"] {
  // Without a scheme, kubectl speaks plain HTTP.
  const url = fields.server.includes("://") ? fields.server : `http://${fields.server}`;
  const server = url.replace(/^\w+:/, (scheme) => scheme.toLowerCase()).replace(/\/+$/, "");
  if (!/^https?:/.test(server) || !URL.canParse(server))
    refuse(entry, "cluster", "Its server is not a URL.", "Write it as https://HOST:PORT.");
  const named = given(fields["proxy-url"]);
  return {
    name: entry.name,
    server,
    caFile: pathIn(entry, fields["certificate-authority"]),
    caData: given(fields["certificate-authority-data"]),
    // The Kubernetes client speaks plain HTTP only with this set.
    skipTLSVerify: fields["insecure-skip-tls-verify"] === true || server.startsWith("http:"),
    tlsServerName: given(fields["tls-server-name"]),
    proxyUrl: named ? proxyUrl(named, `${entry.file}: proxy-url of the cluster ${entry.name}`) : proxyFor(server),
    plain: fields["disable-compression"] === true,
  };
}

/** The headers with which a request is made as someone else. */
export function impersonating(
  user: string,
  groups: readonly string[],
  more: readonly (readonly [header: string, values: readonly string[]])[] = [],
): Record<string, string[]> {
  const headers = [["Impersonate-User", [user]] as const, ["Impersonate-Group", groups] as const, ...more];
  // Node sends a header's characters as single bytes, and the server reads UTF-8.
  const asBytes = (value: string): string => Buffer.from(value).toString("latin1");
  return Object.fromEntries(
    headers.filter(([, values]) => values.length > 0).map(([name, values]) => [name, values.map(asBytes)]),
  );
}

function impersonationOf(entry: NamedEntry, fields: UserFields): Record<string, string[]> {
  const stray = (["as-uid", "as-groups", "as-user-extra"] as const).find(
    (field) => Object.values(fields[field] ?? {}).flat().length > 0,
  );
  if (stray && !fields.as) refuse(entry, "user", `${stray} is set, and as is not.`, "Name a user in as.");
  const extras = Object.entries(fields["as-user-extra"] ?? {}).map(([key, values]) => {
    const name = encodeURIComponent(key).replace(/\(/g, "%28").replace(/\)/g, "%29");
    return [`Impersonate-Extra-${name}`, values ?? []] as const;
  });
  const uid = ["Impersonate-Uid", fields["as-uid"] ? [fields["as-uid"]] : []] as const;
  return fields.as ? impersonating(fields.as, fields["as-groups"] ?? [], [uid, ...extras]) : {};
}

function pluginOf(
  entry: NamedEntry,
  exec: NonNullable<UserFields["exec"]>,
  cluster: z.output<typeof CLUSTER>,
  caFile: string | undefined,
): ExecPlugin {
  if (exec.command === "") refuse(entry, "user", "exec.command is empty.", "Name the plugin's program.");
  const { extensions, ...shown } = cluster;
  return {
    where: `${entry.file}: exec of the user ${entry.name}`,
    apiVersion: given(exec.apiVersion) ?? `${EXEC_API}/v1beta1`,
    // A bare name is looked for on PATH.
    command: /[/\\]/.test(exec.command) ? resolve(dirname(entry.file), exec.command) : exec.command,
    args: exec.args ?? [],
    env: Object.fromEntries((exec.env ?? []).map(({ name, value }) => [name, value ?? ""])),
    installHint: given(exec.installHint),
    interactiveMode: exec.interactiveMode ?? "IfAvailable",
    cluster: exec.provideClusterInfo
      ? {
          ...shown,
          "certificate-authority": undefined,
          ...(caFile && { "certificate-authority-data": readBytes(caFile, MIB).toString("base64") }),
          config: extensions?.find(({ name }) => name === `${EXEC_API}/exec`)?.extension ?? null,
        }
      : undefined,
  };
}

function readCredentials(entry: NamedEntry, fields: UserFields): Route["user"] {
  const user = {
    name: entry.name,
    certFile: pathIn(entry, fields["client-certificate"]),
    certData: given(fields["client-certificate-data"]),
    keyFile: pathIn(entry, fields["client-key"]),
    keyData: given(fields["client-key-data"]),
    token: given(fields.token),
    tokenFile: pathIn(entry, given(fields.tokenFile) ?? fields["token-file"]),
    username: given(fields.username),
    password: fields.password ?? "",
    authProvider: fields["auth-provider"] ?? undefined,
  };
  const [hasCertificate, hasKey] = [user.certFile ?? user.certData, user.keyFile ?? user.keyData].map(Boolean);
  // kubectl passes over a key with no certificate.
  if (!hasCertificate && (user.token ?? user.tokenFile ?? fields.exec))
    Object.assign(user, { keyFile: undefined, keyData: undefined });
  else if (hasCertificate !== hasKey) {
    const [there, absent] = hasKey ? ["client-key", "client-certificate"] : ["client-certificate", "client-key"];
    refuse(entry, "user", `It has a ${there}, and no ${absent}.`, `Add ${absent} or ${absent}-data.`);
  }
  const provider = user.authProvider;
  if (provider && !PROVIDERS.includes(provider.name ?? "") && !provider.config?.tokenFile)
    refuse(
      entry,
      "user",
      `Its auth-provider ${quote(provider.name ?? "")} is not one that certgen knows.`,
      "Use an exec plugin in its place.",
    );
  return user;
}

/** A user that no file defines has no body. */
export function readRoute(clusterEntry: NamedEntry, userEntry: NamedEntry): Route {
  const [clusterFields, fields] = [fieldsOf(CLUSTER, clusterEntry, "cluster"), fieldsOf(USER, userEntry, "user")];
  const [cluster, impersonation] = [readCluster(clusterEntry, clusterFields), impersonationOf(userEntry, fields)];
  // No credential goes out in the clear. Such a server is a proxy that has its own.
  if (cluster.server.startsWith("http:")) return { cluster, user: { name: userEntry.name, impersonation } };
  const user = { ...readCredentials(userEntry, fields), impersonation };
  if (user.certFile ?? user.certData ?? user.token ?? user.tokenFile ?? user.username) return { cluster, user };
  if (fields.exec)
    return { cluster, user: { ...user, plugin: pluginOf(userEntry, fields.exec, clusterFields, cluster.caFile) } };
  if (user.authProvider || new URL(cluster.server).username) return { cluster, user };
  const stranger = Object.keys(digMapping(userEntry.body)).find(
    (field) => !(field in USER.shape) && field !== "extensions",
  );
  refuse(
    userEntry,
    "user",
    `${userEntry.body === undefined ? "No kubeconfig defines it" : stranger ? `Its field ${quote(stranger)} is unknown` : "It has no credential"}, so requests would be anonymous.`,
    stranger
      ? suggest(stranger, Object.keys(USER.shape))
      : "Give the context a user with a client-certificate, token, tokenFile or exec.",
  );
}
