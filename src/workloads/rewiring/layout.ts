// The pod template that the installer would have given a workload, as far as the shared Secrets go. An undo goes by it
// where state has no original. It reads the hints for adoption backwards.
import { posix } from "node:path";
import type { KubeObject } from "../../kube/objects.js";
import { hintsFor } from "../../profile/lifecycle.js";
import type { KeptSecret, OwnFile, Spec } from "../../profile/spec.js";
import { matches } from "../../text/words.js";
import { digList, digText, type Mapping } from "../../yaml/read.js";
import { podSpecOf } from "../analysis/mounts.js";
import { flagValue, programOf, wordsOf } from "../analysis/programs.js";
import { headOf, kubeconfigKeyOf, nameOfItem, pathOf, tailOf, volumeNameOf } from "./rewire.js";

const KUBECONFIG_PATH = "/etc/kubeconfig";

/** The data key of the installer's Secret that does the job of this file. Empty for a whole folder. */
function sharedKeyOf(spec: Spec, { data }: KeptSecret, { secret, file }: OwnFile): string | undefined {
  const holds = spec.outputs.find(({ name }) => name === secret)?.holds;
  if (file === "" || holds === undefined || holds.kind === "nothing") return file === "" ? "" : undefined;
  const hinted = (name: string): string | undefined =>
    [...hintsFor(spec, name), ...hintsFor(spec, "*")].find((key) => data.has(key));
  if (holds.kind === "keyPair") return hinted(holds.keyPair);
  if (holds.kind === "certificate" && file !== "ca.crt")
    return hinted(holds.certificate.component)?.replace(/\.crt$/, posix.extname(file));
  // An authority that the installer has no file for is its first one.
  const keys = [...data].filter(([, { kind }]) => kind === (file.endsWith(".key") ? "key" : "trust"));
  return (keys.find(([, value]) => "authority" in value && value.authority === holds.authority) ?? keys[0])?.[0];
}

/** All the shared kubeconfigs are alike, so any serves. One that is named after the program looks right too. */
function sharedKubeconfigOf({ rewiring, migration }: Spec, program: string): string {
  const former = [...(migration?.installer.formerKubeconfigs.keys() ?? [])];
  const { kubeconfigs } = rewiring;
  const named = kubeconfigs.find((name) => name.includes(program.replace(/^[^-]*-/, "")));
  return former.find((name) => kubeconfigs.includes(name)) ?? named ?? kubeconfigs[0] ?? "";
}

/** `secrets` are those of ours that it is to leave. */
export function layoutTemplateOf(spec: Spec, workload: KubeObject, secrets: readonly string[]): Mapping | undefined {
  const layout = spec.migration?.installer.layout;
  const program = programOf(spec, workload);
  const name = program?.rule.program ?? workload.metadata.name;
  const mount = layout?.mounts.find(([pattern]) => matches(pattern, name))?.[1];
  const certificates = layout?.secrets.find((each) => each.name === mount?.secret);
  if (layout === undefined || mount === undefined || certificates === undefined) return undefined;
  const kubeconfig = sharedKubeconfigOf(spec, name);
  const key = kubeconfigKeyOf(spec.rewiring, kubeconfig);

  const volumes = new Map<string, Mapping>();
  for (const volume of digList(podSpecOf(workload), "volumes")) {
    const secret = digText(volume, "secret", "secretName") ?? "";
    if (!secrets.includes(secret) || nameOfItem(volume) === volumeNameOf(secret)) continue;
    const path = digText(volume, "secret", "items", 0, "path");
    const isKubeconfig = spec.outputs.some((output) => output.name === secret && output.kubeconfig);
    const items = path === key ? undefined : [{ key, path }];
    volumes.set(nameOfItem(volume), isKubeconfig ? { secretName: kubeconfig, items } : { secretName: mount.secret });
  }
  const volumeMounts = digList(program?.container, "volumeMounts").filter((each) => volumes.has(nameOfItem(each)));

  const { flags = new Map<string, OwnFile>(), dropped = [], kubeconfig: own } = program?.rule ?? {};
  const given = [...flags].filter(
    ([flag, file]) => dropped.includes(flag) || (secrets.includes(file.secret) && flagValue(program?.container, flag)),
  );
  const command = given.flatMap(([flag, file]) => {
    const shared = sharedKeyOf(spec, certificates, file);
    return shared === undefined ? [] : `${flag}=${posix.join(mount.path, shared)}`;
  });
  if (given.length > 0) {
    volumes.set(mount.volume, { secretName: mount.secret });
    volumeMounts.push({ name: mount.volume, mountPath: mount.path, readOnly: true });
  }
  const dialling = wordsOf(program?.container).flatMap((word, at, words) =>
    own && posix.dirname(tailOf(word)) === posix.dirname(pathOf(own)) ? headOf(word) || `${words[at - 1] ?? ""}=` : [],
  );
  if (dialling.length > 0) {
    volumes.set(layout.kubeconfigVolume, { secretName: kubeconfig });
    volumeMounts.push({ name: layout.kubeconfigVolume, mountPath: KUBECONFIG_PATH, subPath: key });
  }
  const container = { command: [name, ...command, ...dialling.map((head) => head + KUBECONFIG_PATH)], volumeMounts };
  return { spec: { containers: [container], volumes: [...volumes].map(([each, secret]) => ({ name: each, secret })) } };
}
