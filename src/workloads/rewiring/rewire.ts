// Moving a workload off its installer's shared Secrets and onto its own. It is a function of the workload and the profile.
// admission-policy.ts says the same in CEL, and a test holds the two to one result. The exception is a configuration
// file, which only installers use that never write a workload twice.
import { posix } from "node:path";
import { type KubeObject, POD_OWNERS } from "../../kube/objects.js";
import { digest } from "../../pki/digest.js";
import { type OwnFile, RELOAD_KEY, type Spec, type WorkloadRule } from "../../profile/spec.js";
import { dig, digList, digMapping, digText, type Mapping, withoutAliases } from "../../yaml/read.js";
import { folderOf, mountAt, mountsOf, podSpecOf, podTemplateOf, volumeAt } from "../analysis/mounts.js";
import { configScriptOf, flagValues, obsoleteFlagsOf, type Program, programOf, wordsOf } from "../analysis/programs.js";

export const OWN_FOLDER = "/etc/certgen";
export const DEFAULT_MODE = 0o644;
/** The command of a Job that is skipped. */
export const NO_OP = ["/bin/sh", "-c", "true"];
/** An absolute path in a script or a configuration file. */
export const PATH = /[/][\w./-]+/g;

export interface Rewired {
  /** The very object that was given, if it needs no change or has problems. */
  readonly workload: KubeObject;
  /** Each use of a shared Secret that is not understood. */
  readonly problems: readonly string[];
}

type Rules = Pick<Spec, "workloads" | "rewiring">;

/** A volume's name has at most 63 characters and no dot, which a Secret's may. */
export function volumeNameOf(secret: string): string {
  return `certgen-${digest(secret).slice(0, 10)}`;
}

export function pathOf({ secret, file }: OwnFile): string {
  return posix.join(OWN_FOLDER, secret, file);
}

/** Every Secret that a program may come to mount, in a fixed order. */
export function ownSecretsOf({ flags, kubeconfig }: WorkloadRule): string[] {
  return [...new Set([...flags.values(), ...(kubeconfig ? [kubeconfig] : [])].map(({ secret }) => secret))];
}

export const nameOfItem = (item: unknown): string => digText(item, "name") ?? "";

export function volumesOf(pod: unknown, secrets: readonly string[]): string[] {
  return digList(pod, "volumes")
    .filter((volume) => secrets.includes(digText(volume, "secret", "secretName") ?? ""))
    .map(nameOfItem);
}

interface Shared {
  readonly certificates: readonly string[];
  readonly kubeconfigs: readonly string[];
}

/** The command or the arguments, with each path on a shared volume replaced. A path with no replacement is a problem. */
function rewiredWords(
  words: readonly unknown[],
  { rule, container }: Program,
  shared: Shared,
  problems: string[],
): unknown[] {
  return words.map((word, index) => {
    if (typeof word !== "string") return word;
    const start = headOf(word).length;
    const [flag, volume = ""] = [
      start > 0 ? word.slice(0, start - 1) : String(words[index - 1]),
      volumeAt(container, word.slice(start)),
    ];
    if (![...shared.certificates, ...shared.kubeconfigs].includes(volume)) return word;
    const own = shared.kubeconfigs.includes(volume) ? rule.kubeconfig : rule.flags.get(flag);
    if (own === undefined)
      problems.push(`${flag} names ${word.slice(start)}, and the profile has no file of its own for that`);
    return own ? word.slice(0, start) + pathOf(own) : word;
  });
}

export const PROBES = ["livenessProbe", "readinessProbe", "startupProbe"];

/** `--flag=`, if the word begins so. */
export const headOf = (word: string): string => (word.startsWith("-") ? word.slice(0, word.indexOf("=") + 1) : "");
export const tailOf = (word: string): string => word.slice(headOf(word).length);

/** A probe that names the very file of a flag gets that flag's new file, if there is just one. */
export function withProbes(old: Mapping, next: Mapping): Mapping {
  const [before, after] = [old, next].map((each) => wordsOf(each).map(tailOf));
  const moved = (word: string): string => {
    const path = tailOf(word);
    const [only, other] = new Set(after?.filter((_, index) => before?.[index] === path));
    return only !== undefined && other === undefined ? headOf(word) + only : word;
  };
  const probes = PROBES.filter((name) => dig(next, name, "exec", "command")).map((name) => {
    const command = digList(next, name, "exec", "command").map((line) => String(line).split(" ").map(moved).join(" "));
    return [name, { ...digMapping(next, name), exec: { command } }] as const;
  });
  return { ...next, ...Object.fromEntries(probes) };
}

/** The paths in a text that lie on these volumes of a container. */
export function pathsIn(text: string, container: unknown, volumes: readonly string[]): string[] {
  const paths = text.match(PATH) ?? [];
  return [...new Set(paths.filter((path) => volumes.includes(volumeAt(container, path) ?? "")))];
}

/** The paths on these volumes that a container refers to, in any way. */
export function pathsOn(container: Mapping, volumes: readonly string[]): string[] {
  return pathsIn(JSON.stringify({ ...container, volumeMounts: undefined }), container, volumes);
}

/** A path in a script, a probe or a variable would be left pointing at nothing. */
function strayPaths(container: Mapping, volumes: readonly string[]): string[] {
  return pathsOn(container, volumes).map(
    (path) => `container ${nameOfItem(container)} refers to ${path} other than by a flag that the profile knows`,
  );
}

/** A mount that no flag leads to is read in some other way: through a configuration file, or at a default path. */
function unexplainedMounts(container: Mapping, volumes: readonly string[]): string[] {
  const named = wordsOf(container).map((word) => mountAt(container, tailOf(word)));
  return digList(container, "volumeMounts")
    .filter((mount) => volumes.includes(nameOfItem(mount)) && !named.includes(mount))
    .map(
      (mount) =>
        `container ${nameOfItem(container)} mounts the volume ${nameOfItem(mount)}, and no flag says what it reads there`,
    );
}

/** An init container or a sidecar can hand the program a path, in a file that it writes. */
function handedPaths(other: unknown, container: unknown, volumes: readonly string[]): string[] {
  const text = [...wordsOf(other), ...digList(other, "env").map((each) => digText(each, "value"))].join(" ");
  return pathsIn(text, container, volumes)
    .filter((path) => mountAt(other, path) === undefined)
    .map(
      (path) => `container ${nameOfItem(other)} names ${path}, which only container ${nameOfItem(container)} mounts`,
    );
}

function rewiredContainer(program: Program, shared: Shared, problems: string[]): [Mapping, string[]] {
  const [container, leaving] = [digMapping(program.container), [...shared.certificates, ...shared.kubeconfigs]];
  const flagged = { ...container };
  for (const field of ["command", "args"].filter((each) => each in container))
    flagged[field] = rewiredWords(digList(container, field), program, shared, problems);
  const next = withProbes(container, flagged);
  if (problems.length === 0) problems.push(...strayPaths(next, leaving));
  // A program that the profile gives no kubeconfig could learn of one only from a file, so with no other volume it reads none.
  const isUnread =
    !program.rule.kubeconfig && digList(container, "volumeMounts").every((each) => leaving.includes(nameOfItem(each)));
  if (problems.length === 0) problems.push(...unexplainedMounts(container, isUnread ? shared.certificates : leaving));
  const used = ownSecretsOf(program.rule).filter((secret) =>
    wordsOf(next).some((word) => `${word}/`.includes(`${OWN_FOLDER}/${secret}/`)),
  );
  const kept = digList(container, "volumeMounts").filter(
    (mount) => ![...leaving, ...used.map(volumeNameOf)].includes(nameOfItem(mount)),
  );
  const added = used.map((secret) => ({
    name: volumeNameOf(secret),
    mountPath: `${OWN_FOLDER}/${secret}`,
    readOnly: true,
  }));
  return [{ ...next, volumeMounts: [...kept, ...added] }, used];
}

/** The volumes on which lay the files that this Secret now provides. */
function volumesReplacedBy(secret: string, old: unknown, next: unknown): string[] {
  const moved = wordsOf(next);
  return wordsOf(old).flatMap((word, index) =>
    `${moved[index] ?? ""}/`.includes(`${OWN_FOLDER}/${secret}/`) ? (volumeAt(old, tailOf(word)) ?? []) : [],
  );
}

/** The lowest mode that the program could read its files with before, unless that is Kubernetes' default. */
function modeOf(volumes: readonly unknown[]): { defaultMode?: number } {
  const modes = volumes.flatMap((volume) => {
    const usual = dig(volume, "secret", "defaultMode") ?? DEFAULT_MODE;
    const items = digList(volume, "secret", "items");
    return items.length > 0 ? items.map((item) => dig(item, "mode") ?? usual) : usual;
  });
  const lowest = Math.min(...modes.filter((mode) => typeof mode === "number"));
  return lowest === Infinity || lowest === DEFAULT_MODE ? {} : { defaultMode: lowest };
}

/** A configuration file keeps its paths. The volume under them gets another Secret, whose files take the old names. */
function rewireConfiguredFiles({ rewiring }: Rules, workload: KubeObject, program: Program): void {
  const [pod, container] = [podSpecOf(workload), digMapping(program.container)];
  const others = [...digList(pod, "initContainers"), ...digList(pod, "containers")].filter(
    (each) => each !== container,
  );
  for (const volume of digList(pod, "volumes")) {
    const name = nameOfItem(volume);
    const configured = pathsIn(configScriptOf(workload, program), container, [name]);
    const isAlone = !others.some((other) => digList(other, "volumeMounts").map(nameOfItem).includes(name));
    if (configured.length === 0 || !isAlone || !volumesOf(pod, rewiring.secrets).includes(name)) continue;
    const paths = [...new Set([...configured, ...pathsOn(container, [name])])];
    const files = paths.flatMap((path) => {
      const file = path.slice(folderOf(mountAt(container, path)).length);
      const own = program.rule.config?.files.get(file);
      return own ? { ...own, path: file } : [];
    });
    const [secretName, second] = new Set(files.map(({ secret }) => secret));
    if (files.length < paths.length || second !== undefined) continue;
    const items = files.map(({ file, path }) => ({ key: file, path }));
    digMapping(volume).secret = { secretName, items, ...modeOf([volume]) };
  }
}

/** The Job still runs, and ends well, since whoever made it waits for that. */
function skipped(job: KubeObject): KubeObject {
  const next = withoutAliases(job);
  const pod = digMapping(podSpecOf(next));
  delete pod.initContainers;
  for (const container of digList(pod, "containers")) digMapping(container).command = [...NO_OP];
  return next;
}

export function kubeconfigKeyOf({ otherKubeconfigs, kubeconfigKey }: Spec["rewiring"], secret: string): string {
  return otherKubeconfigs.get(secret) ?? kubeconfigKey;
}

/** The shared Secrets that it reads in any way. */
export function sharedSecretsOf({ rewiring }: Rules, workload: KubeObject): string[] {
  return mountsOf(workload, "Secret").filter((name) => rewiring.shared.includes(name));
}

/** The data key that a rewired program reads its kubeconfig from, if `reload` has been switched since. */
export function outdatedKubeconfigOf(spec: Pick<Spec, "workloads">, workload: KubeObject): OwnFile | undefined {
  const { rule, container } = programOf(spec, workload) ?? {};
  const own = rule?.kubeconfig;
  if (own?.standalone === undefined) return undefined;
  const other = { secret: own.secret, file: own.file === RELOAD_KEY ? own.standalone : RELOAD_KEY };
  return wordsOf(container).map(tailOf).includes(pathOf(other)) ? other : undefined;
}

/** Without the flags that the profile drops, and on today's kubeconfig. The very object that was given, if it is so. */
export function withCurrentFlags(spec: Pick<Spec, "workloads">, workload: KubeObject): KubeObject {
  const [stray, outdated] = [obsoleteFlagsOf(spec, workload), outdatedKubeconfigOf(spec, workload)];
  if (stray.length === 0 && outdated === undefined) return workload;
  const current = programOf(spec, workload)?.rule.kubeconfig;
  const repointed = (word: unknown): unknown =>
    typeof word === "string" && outdated && current && tailOf(word) === pathOf(outdated)
      ? headOf(word) + pathOf(current)
      : word;
  const next = withoutAliases(workload);
  const container = digMapping(programOf(spec, next)?.container);
  const isStray = (word: unknown, index: number, words: readonly unknown[]): boolean =>
    stray.includes(String(word).replace(/=.*/s, "")) || stray.includes(String(words[index - 1]));
  for (const field of ["command", "args"].filter((each) => each in container))
    container[field] = digList(container, field)
      .filter((...at) => !isStray(...at))
      .map(repointed);
  return next;
}

/** The dropped flags that stand where they cannot be taken out, as in a shell's script. */
export function buriedFlagsOf(spec: Pick<Spec, "workloads">, workload: KubeObject): string[] {
  const dropped = spec.workloads.flatMap((rule) => rule.dropped);
  const text = dropped.length > 0 ? JSON.stringify(podSpecOf(withCurrentFlags(spec, workload)) ?? "") : "";
  return dropped.filter((flag) => text.includes(`${flag}=`) || text.includes(`${flag} `) || text.includes(`${flag}"`));
}

export function rewire(spec: Rules, given: KubeObject): Rewired {
  if (!POD_OWNERS.includes(given.kind)) return { workload: given, problems: [] };
  if (given.kind === "Job" && spec.rewiring.skipJobs.includes(given.metadata.name))
    return { workload: skipped(given), problems: [] };
  const buried = buriedFlagsOf(spec, given).map(
    (flag) => `it has ${flag} where certgen cannot take it out, so do that yourself`,
  );
  if (buried.length > 0) return { workload: given, problems: buried };
  const workload = withCurrentFlags(spec, given);
  if (sharedSecretsOf(spec, workload).length === 0) return { workload, problems: [] };
  const next = withoutAliases(workload);
  const [pod, program, { rewiring }] = [digMapping(podSpecOf(next)), programOf(spec, next), spec];
  if (program) rewireConfiguredFiles(spec, next, program);
  const shared = { certificates: volumesOf(pod, rewiring.secrets), kubeconfigs: volumesOf(pod, rewiring.kubeconfigs) };
  const problems: string[] = [];
  const [main, used] = program ? rewiredContainer(program, shared, problems) : [undefined, []];

  // Init containers, Jobs and other programs name the kubeconfig in ways of their own, so for them the volume stays and gets another Secret.
  const others = [...digList(pod, "initContainers"), ...digList(pod, "containers")].filter(
    (each) => each !== program?.container,
  );
  if (program && problems.length === 0)
    problems.push(...others.flatMap((each) => handedPaths(each, program.container, shared.certificates)));
  const other = rewiring.clients.get(given.metadata.name) ?? (given.kind.endsWith("Job") ? rewiring.jobs : undefined);
  const own = program ? program.rule.kubeconfig : other;
  const mounted = others.flatMap((container) =>
    digList(container, "volumeMounts").map((mount) => {
      const name = nameOfItem(mount);
      if (shared.certificates.includes(name) || (shared.kubeconfigs.includes(name) && own === undefined))
        problems.push(
          `container ${nameOfItem(container)} mounts the volume ${name}, and the profile does not know what it reads there`,
        );
      return name;
    }),
  );
  const volumes = digList(pod, "volumes").flatMap((volume) => {
    const name = nameOfItem(volume);
    if (shared.kubeconfigs.includes(name) && mounted.includes(name) && own) {
      const path =
        digText(volume, "secret", "items", 0, "path") ??
        kubeconfigKeyOf(rewiring, digText(volume, "secret", "secretName") ?? "");
      return {
        name,
        secret: { secretName: own.secret, items: [{ key: own.standalone ?? own.file, path }], ...modeOf([volume]) },
      };
    }
    return [...shared.certificates, ...shared.kubeconfigs, ...used.map(volumeNameOf)].includes(name) ? [] : volume;
  });

  const added = used.map((secretName) => {
    const sources = volumesReplacedBy(secretName, program?.container, main);
    const mode = modeOf(digList(pod, "volumes").filter((volume) => sources.includes(nameOfItem(volume))));
    return { name: volumeNameOf(secretName), secret: { secretName, ...mode } };
  });
  podTemplateOf(next).spec = {
    ...pod,
    containers: digList(pod, "containers").map((each) => (each === program?.container ? main : each)),
    volumes: [...volumes, ...added],
  };
  for (const name of sharedSecretsOf(spec, next))
    problems.push(`it reads ${name} through a variable or a projected volume`);
  return { workload: problems.length > 0 ? given : next, problems };
}

/** Each file on a shared Secret that the program is given, with the file of its own that takes its place. */
export function replacedFilesOf(spec: Rules, workload: KubeObject): { shared: OwnFile; own: OwnFile }[] {
  const program = programOf(spec, workload);
  if (program === undefined) return [];
  const { rule, container } = program;
  const flagged = [...rule.flags].flatMap(([flag, own]) => flagValues(container, flag).map((path) => ({ path, own })));
  const configured = (configScriptOf(workload, program).match(PATH) ?? []).map((path) => ({
    path,
    own: rule.config?.files.get(posix.basename(path)),
  }));
  return [...flagged, ...configured].flatMap(({ path, own }) => {
    const mount = mountAt(container, path);
    const volume = digList(podSpecOf(workload), "volumes").find((each) => nameOfItem(each) === nameOfItem(mount));
    const secret = digText(volume, "secret", "secretName") ?? "";
    const name = digText(mount, "subPath") ?? posix.basename(path);
    const item = digList(volume, "secret", "items").find((each) => digText(each, "path") === name);
    return own && spec.rewiring.shared.includes(secret)
      ? { shared: { secret, file: digText(item, "key") ?? name }, own }
      : [];
  });
}
