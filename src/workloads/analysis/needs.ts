// What it takes for a running workload to be on a changed part of a Secret.
import type { Part } from "../../inventory/change-times.js";
import type { ClusterView } from "../../inventory/inventory.js";
import type { KubeObject } from "../../kube/objects.js";
import { type OutputSpec, RELOAD_KEY, RELOADABLE, type Spec, type WorkloadRule } from "../../profile/spec.js";
import { dig, digList } from "../../yaml/read.js";
import type { Mountable } from "./consumers.js";
import { isSecondHand } from "./meshed.js";
import { namesReadBy, podSpecOf } from "./mounts.js";
import { configScriptOf, portOf, type Program, programOf, wordsOf } from "./programs.js";

/**
 * `refresh-volume`: the kubelet is asked to refresh the volume. The old file stays good, so nothing depends on when it does.
 * `refresh-and-verify`: the same, and the pod must be seen to use the new file, since a rotation's next stage depends on it.
 */
const NEEDS = ["nothing", "refresh-volume", "refresh-and-verify", "restart"] as const;

export interface Need {
  readonly kind: (typeof NEEDS)[number];
  /** For a restart. It continues "it …". */
  readonly why?: string;
}

export interface NeedContext {
  readonly spec: Spec;
  readonly view: ClusterView | undefined;
  /** Whether there are certificates by which to tell which of this authority's CAs a server trusts. */
  readonly hasProbeCertificates: (authority: string) => boolean;
}

export const NOTHING: Need = { kind: "nothing" };
const WORDS: Record<Part, string> = {
  certificate: "the certificate in",
  issuer: "the certificate in",
  trust: "the CAs in",
  rest: "",
};

export function greatest(needs: readonly Need[]): Need {
  return needs.reduce((most, need) => (NEEDS.indexOf(need.kind) > NEEDS.indexOf(most.kind) ? need : most), NOTHING);
}

/** The kubelet refreshes a volume, but never a subPath or a variable, and an init container's copy stays as it is. */
function isRefreshed(workload: KubeObject, { container }: Program, { ref, observed }: Mountable): boolean {
  const pod = podSpecOf(workload);
  const names = (spec: object): string[] => namesReadBy(spec, ref.kind);
  const volumes = digList(pod, "volumes").filter((volume) => names({ volumes: [volume] }).includes(ref.name));
  const mountsIn = (each: unknown): unknown[] =>
    digList(each, "volumeMounts").filter((mount) =>
      volumes.some((volume) => dig(volume, "name") === dig(mount, "name")),
    );
  const containers = digList(pod, "containers");
  return (
    observed?.immutable !== true &&
    !names({ containers }).includes(ref.name) &&
    mountsIn(container).length > 0 &&
    // A sidecar is a program that the profile knows nothing of.
    containers.every((each) => each === container || mountsIn(each).length === 0) &&
    mountsIn(container).every((mount) => !dig(mount, "subPath") && !dig(mount, "subPathExpr"))
  );
}

function whyUnseen(
  { view, hasProbeCertificates }: NeedContext,
  workload: KubeObject,
  program: Program,
  output: OutputSpec,
  part: Part,
): string | undefined {
  const { endpoint } = program.rule;
  if (endpoint?.component !== output.entry || (part === "trust" && endpoint.health === undefined))
    return "there is no way to see that from outside";
  const plain = new RegExp(`http://(127\\.0\\.0\\.1|localhost):${portOf(program)}\\b`);
  if ([...wordsOf(program.container), configScriptOf(workload, program)].some((word) => plain.test(word)))
    return "it speaks no TLS on the pod's loopback, where certgen would look";
  const denied = (["list", "patch", "portforward"] as const).find((verb) =>
    view?.denied.has(`${output.namespace} ${verb}`),
  );
  if (denied)
    return `seeing that needs ${denied === "portforward" ? "get and create on pods/portforward" : `${denied} on pods`}`;
  const authority = "authority" in output.holds ? output.holds.authority : "";
  return part === "trust" && !hasProbeCertificates(authority)
    ? "seeing that needs a test certificate from both the old and the new CA"
    : undefined;
}

/** What it would take if whatever the program rereads could be seen from outside. */
export function leastNeedOf(spec: Spec, workload: KubeObject, mount: Mountable, part: Part): Need {
  const [program, { output, ref }] = [programOf(spec, workload), mount];
  if (isSecondHand(workload, mount))
    return part === "trust" || part === "issuer"
      ? {
          kind: "restart",
          why: `is in the mesh, and keeps ${part === "trust" ? "the roots" : "a certificate"} from its start`,
        }
      : NOTHING;
  const lists = (table: WorkloadRule["rereads"] | undefined): boolean =>
    output !== undefined &&
    table?.get(output.entry)?.some((each) => each === (part === "issuer" ? "certificate" : part)) === true;
  if (output && program?.rule.ignores.get(output.entry)?.length === RELOADABLE.length) return NOTHING;
  if (lists(program?.rule.ignores)) return NOTHING;
  if (!program || !output || !lists(program.rule.rereads))
    return { kind: "restart", why: `reads ${partName(mount, part)} only at start` };
  if (output.kubeconfig?.standalone && !wordsOf(program.container).some((word) => word.endsWith(`/${RELOAD_KEY}`)))
    return { kind: "restart", why: `reads the kubeconfig in ${ref.name} that embeds its certificate` };
  if (!isRefreshed(workload, program, mount))
    return {
      kind: "restart",
      why: `gets ${ref.name} by subPath, variable or another container, where no change arrives`,
    };
  const isMirrored =
    "authority" in output.holds && spec.authorities.get(output.holds.authority)?.source.kind === "mirror";
  return { kind: part === "certificate" || isMirrored ? "refresh-volume" : "refresh-and-verify" };
}

function partName({ ref, output }: Mountable, part: Part): string {
  if (output?.holds.kind === "keyPair") return ref.name;
  return `${WORDS[part]} ${ref.name}`.trim();
}

export function needOf(around: NeedContext, workload: KubeObject, mount: Mountable, part: Part): Need {
  const [least, program] = [leastNeedOf(around.spec, workload, mount, part), programOf(around.spec, workload)];
  const unseen =
    least.kind === "refresh-and-verify" &&
    program &&
    mount.output &&
    whyUnseen(around, workload, program, mount.output, part);
  return unseen
    ? { kind: "restart", why: `must be known to have reread ${partName(mount, part)}, and ${unseen}` }
    : least;
}
