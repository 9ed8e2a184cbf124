// The rewiring as admission policies, so that whatever an installer writes is rewired as it is stored. The mutating one
// leaves alone what it does not understand, and the guard then refuses that, as it does if the mutating one is gone.
import { type KubeObject, RESTARTED_AT } from "../../kube/objects.js";
import { digest } from "../../pki/digest.js";
import type { OwnFile, Spec, WorkloadRule } from "../../profile/spec.js";
import type { Mapping } from "../../yaml/read.js";
import { ROLLED_BACK } from "./marks.js";
import { DEFAULT_MODE, NO_OP, OWN_FOLDER, ownSecretsOf, PATH, pathOf, PROBES, volumeNameOf } from "./rewire.js";

export const ADMISSION = "admissionregistration.k8s.io";

/** JSON is valid CEL, and keeps the user's text as text. */
const literal = (value: unknown): string => JSON.stringify(value);
const table = (rules: readonly WorkloadRule[], valueOf: (rule: WorkloadRule) => unknown): string =>
  literal(Object.fromEntries(rules.map((rule) => [rule.program, valueOf(rule)])));
const variables = (all: Record<string, string>): Mapping[] =>
  Object.entries(all).map(([name, expression]) => ({ name, expression: expression.replace(/\s*\n\s*/g, " ") }));

const podOf = (object: string): string =>
  `(request.resource.resource == 'cronjobs' ? dyn(${object}).spec.jobTemplate.spec.template.spec : dyn(${object}).spec.template.spec)`;
const NAME = "object.metadata.?name.orValue('')";
const listAt = (object: string, field: string): string => `${object}.?${field}.orValue([])`;
const programOfContainer = (container: string): string =>
  `(size(${listAt(container, "command")}) > 0 ? ${container}.command[0].find('[^/]*$') : ${container}.image.split('@')[0].find('[^/]*$').split(':')[0])`;
const folderOf = (mount: string): string =>
  `(${mount}.mountPath.endsWith('/') ? ${mount}.mountPath : ${mount}.mountPath + '/')`;
const sharedVolumes = (pod: string, secrets: readonly string[]): string =>
  `${listAt(pod, "volumes")}.filter(v, has(v.secret) && v.secret.secretName in ${literal(secrets)}).map(v, v.name)`;

/** The lowest mode of the files on these volumes. */
function modeOf(volumes: string): string {
  const usual = `v.secret.?defaultMode.orValue(${DEFAULT_MODE})`;
  return `[${volumes}.filter(v, has(v.secret)).map(v, size(${listAt("v.secret", "items")}) > 0
    ? v.secret.items.map(item, int(item.?mode.orValue(${usual}))).min() : int(${usual}))].map(modes, size(modes) > 0 ? modes.min() : ${DEFAULT_MODE})[0]`;
}

/** Whether the stored workload is not rewired yet, and keeps data with an emptyDir or with no volume. Rewiring would restart it. */
function isSpared({ workloads, rewiring }: Spec): string {
  const keepers = workloads.filter(({ data }) => data).map(({ program }) => program);
  const old = podOf("oldObject");
  return `oldObject != null && size(${sharedVolumes(old, rewiring.shared)}) > 0
    && ${old}.containers.exists(c, ${programOfContainer("c")} in ${literal(keepers)}
      && (${listAt(old, "volumes")}.exists(v, (has(v.emptyDir) || has(v.ephemeral)) && ${listAt("c", "volumeMounts")}.exists(m, m.name == v.name))
        || ${listAt("c", "volumeMounts")}.all(m, ${listAt(old, "volumes")}.exists(v, v.name == m.name && (has(v.secret) || has(v.configMap) || has(v.projected))))))`;
}

/** Whether it is one of these Jobs, and would still do its work. */
function isToSkip(names: readonly string[]): string {
  const pod = podOf("object");
  return `request.resource.resource == 'jobs' && oldObject == null && ${NAME} in ${literal(names)}
    && (has(${pod}.initContainers) || ${pod}.containers.exists(c, ${listAt("c", "command")} != ${literal(NO_OP)}))`;
}

/** One word of the command or arguments, as `[what comes before the path, the flag, the path's volume, its mount path]`. */
function parsed(field: string): string {
  const words = listAt("variables.main", field);
  return `${words}.transformList(i, w, [w.startsWith('-') ? w.substring(0, w.indexOf('=') + 1) : ''].map(head,
    [variables.mounts.filter(m, (w.substring(size(head)) + '/').startsWith(${folderOf("m")}))]
    .map(holders, holders.filter(m, holders.all(n, size(n.mountPath) <= size(m.mountPath)))).map(deepest, [
      head,
      head != '' ? head.substring(0, size(head) - 1) : (i > 0 ? string(${words}[i - 1]) : ''),
      string((deepest.map(m, m.name) + [''])[0]),
      string((deepest.map(m, m.mountPath) + [''])[0])
    ])[0])[0])`;
}

function replaced(field: string): string {
  return `${listAt("variables.main", field)}.transformList(i, w, [variables.${field}Parts[i]].map(p,
    p[2] in variables.kubeconfigs && variables.kubeconfig != '' ? p[0] + variables.kubeconfig
    : p[2] in variables.certificates && p[1] in variables.flags ? p[0] + variables.flags[p[1]] : string(w))[0])`;
}

/** Without each flag that is dropped, and the value that follows it. */
function kept(field: string): string {
  return `variables.${field}Moved.transformList(i, w, !(w in variables.dropped || variables.${field}Parts[i][1] in variables.dropped), w)`;
}

/** A probe's command, with each path that the flags have moved to just one place replaced. */
function probeCommand(probe: string): string {
  return `variables.main.?${probe}.?exec.?command.orValue([]).map(line, string(line).split(' ').map(w,
    [w.startsWith('-') ? w.substring(0, w.indexOf('=') + 1) : ''].map(head,
      [variables.moves.filter(p, p[0] == w.substring(size(head))).map(p, string(p[1]))].map(to,
        size(to) > 0 && to.all(t, t == to[0]) ? head + to[0] : string(w))[0])[0]).join(' '))`;
}

function mutationVariables(spec: Spec): Mapping[] {
  const { workloads: rules, rewiring } = spec;
  const lookUp = (valueOf: (rule: WorkloadRule) => unknown, fallback: unknown): string =>
    `variables.program == '' ? dyn(${literal(fallback)}) : dyn(${table(rules, valueOf)}[variables.program])`;
  const source = (own: OwnFile | undefined): string[] => (own ? [own.secret, own.standalone ?? own.file] : []);
  const secrets = rules.flatMap(ownSecretsOf);
  const clients = [...rewiring.clients]
    .map(([name, own]) => `variables.program == '' && ${NAME} == ${literal(name)} ? dyn(${literal(source(own))}) : `)
    .join("");
  return variables({
    pod: podOf("object"),
    template: "request.resource.resource == 'cronjobs' ? '/spec/jobTemplate/spec/template' : '/spec/template'",
    certificates: sharedVolumes("variables.pod", rewiring.secrets),
    kubeconfigs: sharedVolumes("variables.pod", rewiring.kubeconfigs),
    programs: `variables.pod.containers.map(c, ${programOfContainer("c")})`,
    program: `(variables.programs.filter(p, p in ${literal(rules.map(({ program }) => program))}) + [''])[0]`,
    index:
      "variables.program == '' ? -1 : variables.pod.containers.transformList(i, c, variables.programs[i] == variables.program, i)[0]",
    main: "variables.pod.containers[variables.index < 0 ? 0 : variables.index]",
    mounts: listAt("variables.main", "volumeMounts"),
    flags: lookUp(({ flags }) => Object.fromEntries([...flags].map(([flag, own]) => [flag, pathOf(own)])), {}),
    kubeconfig: lookUp(({ kubeconfig }) => (kubeconfig ? pathOf(kubeconfig) : ""), ""),
    source: `${clients}variables.program == '' && request.resource.resource.endsWith('jobs') ? dyn(${literal(source(rewiring.jobs))}) : ${lookUp(({ kubeconfig }) => source(kubeconfig), [])}`,
    volumeNames: literal(Object.fromEntries(secrets.map((secret) => [secret, volumeNameOf(secret)]))),
    commandParts: parsed("command"),
    argsParts: parsed("args"),
    commandMoved: replaced("command"),
    argsMoved: replaced("args"),
    dropped: lookUp(({ dropped }) => dropped, []),
    command: kept("command"),
    args: kept("args"),
    moves: ["command", "args"]
      .map(
        (field) =>
          `variables.${field}Moved.transformList(i, w, [string(variables.main.${field}[i]), string(w)].map(each, each.substring(size(string(variables.${field}Parts[i][0])))))`,
      )
      .join(" + "),
    ...Object.fromEntries(PROBES.map((probe) => [probe, probeCommand(probe)])),
    used: `(${lookUp(ownSecretsOf, [])}).filter(s, (variables.command + variables.args).exists(w, (w + '/').contains(${literal(`${OWN_FOLDER}/`)} + s + '/')))`,
    sources: ["command", "args"]
      .map(
        (field) =>
          `variables.${field}Moved.transformList(i, w, [string(variables.${field}Parts[i][2]), string(w) + '/'])`,
      )
      .join(" + "),
    leaving: "variables.certificates + variables.kubeconfigs + variables.used.map(s, variables.volumeNames[s])",
    others: `(${listAt("variables.pod", "initContainers")} + variables.pod.containers).filter(c, variables.index < 0 || c.name != variables.main.name)`,
    othersMount: `variables.others.map(c, ${listAt("c", "volumeMounts")}.map(m, m.name))`,
    mountsAreNamed: `variables.mounts.all(m, !(m.name in variables.certificates + variables.kubeconfigs)
      || (variables.commandParts + variables.argsParts).exists(p, p[3] == m.mountPath)
      || m.name in variables.kubeconfigs && variables.kubeconfig == ''
        && variables.mounts.all(n, n.name in variables.certificates + variables.kubeconfigs))`,
    pathsAreHanded: `variables.mounts.exists(m, m.name in variables.certificates && variables.others.exists(c,
      (${listAt("c", "command")} + ${listAt("c", "args")} + ${listAt("c", "env")}.map(e, e.?value.orValue(''))).exists(line,
        string(line).findAll(${literal(PATH.source)}).exists(path, (path + '/').startsWith(${folderOf("m")})
          && !${listAt("c", "volumeMounts")}.exists(n, (path + '/').startsWith(${folderOf("n")}))
          && !variables.mounts.exists(n, size(n.mountPath) > size(m.mountPath) && (path + '/').startsWith(${folderOf("n")}))))))`,
    understood: `size(variables.certificates + variables.kubeconfigs) > 0
      && variables.othersMount.all(names, names.all(n, !(n in variables.certificates) && (size(variables.source) > 0 || !(n in variables.kubeconfigs))))
      && (variables.index < 0 || variables.mountsAreNamed && !variables.pathsAreHanded && variables.mounts.filter(m, m.name in variables.certificates + variables.kubeconfigs).all(m,
        (variables.command + variables.args + ${PROBES.map((probe) => `variables.${probe}`).join(" + ")} + ${listAt("variables.main", "env")}.map(e, e.?value.orValue(''))).all(w,
          !(w + '/').contains(m.mountPath + '/') || variables.mounts.exists(n, size(n.mountPath) > size(m.mountPath)
            && !(n.name in variables.leaving) && (w + '/').contains(n.mountPath + '/')))))`,
    stamps: `oldObject == null || request.resource.resource.endsWith('jobs') ? dyn({}) : dyn(oldObject).spec.template.?metadata.?annotations.orValue({})`,
  });
}

/** As JSON patches. Items are removed from the end, so that the places of the others hold. */
function mutations({ rewiring }: Spec): string[] {
  const patch = (op: string, path: string, value?: string): string =>
    `JSONPatch{op: '${op}', path: variables.template + ${path}${value === undefined ? "" : `, value: ${value}`}}`;
  const main = (rest: string): string => `'/spec/containers/' + string(variables.index) + ${rest}`;
  const last = (list: string): string => `${list}[size(${list}) - 1 - i]`;
  const backwards = (list: string, keep: string, path: (at: string) => string): string =>
    `${list}.transformList(i, x, ${last(list)}.name in variables.leaving && !(${keep}), ${patch("remove", path(`string(size(${list}) - 1 - i)`))})`;
  const [volumes, stays] = [
    "variables.pod.volumes",
    (name: string): string =>
      `${name} in variables.kubeconfigs && variables.othersMount.exists(names, ${name} in names)`,
  ];
  const otherKeys = [...rewiring.otherKubeconfigs]
    .map(([secret, key]) => `v.secret.secretName == ${literal(secret)} ? ${literal(key)} : `)
    .join("");
  const skipping = `!(${isToSkip(rewiring.skipJobs)}) ? [] :
    (has(variables.pod.initContainers) ? [${patch("remove", "'/spec/initContainers'")}] : [])
    + variables.pod.containers.transformList(i, c, ${patch("add", "'/spec/containers/' + string(i) + '/command'", literal(NO_OP))})`;
  const item = `{'key': string(variables.source[1]), 'path': string(size(${listAt("v.secret", "items")}) > 0 ? v.secret.items[0].path : ${otherKeys}variables.kubeconfigKey)}`;
  const replacedBySecret = `${volumes}.filter(old, variables.sources.exists(p, p[0] == old.name && p[1].contains(${literal(`${OWN_FOLDER}/`)} + s + '/')))`;
  const annotations = "dyn(object).spec.template.?metadata.?annotations";
  return [
    `!variables.understood || variables.index < 0 ? [] :
      ${["command", "args"].map((field) => `(size(variables.${field}) == 0 ? [] : [${patch("replace", main(`'/${field}'`), `variables.${field}`)}])`).join(" + ")}
      + ${PROBES.map((probe) => `(size(variables.${probe}) == 0 ? [] : [${patch("replace", main(`'/${probe}/exec/command'`), `variables.${probe}`)}])`).join(" + ")}
      + ${backwards("variables.mounts", "false", (at) => main(`'/volumeMounts/' + ${at}`))}
      + variables.used.map(s, ${patch("add", main("'/volumeMounts/-'"), `{'name': dyn(variables.volumeNames[s]), 'mountPath': dyn(${literal(`${OWN_FOLDER}/`)} + s), 'readOnly': dyn(true)}`)})`,
    `!variables.understood ? [] :
      ${volumes}.transformList(i, v, ${stays("v.name")}, ${patch("replace", "'/spec/volumes/' + string(i) + '/secret'", `{'secretName': dyn(variables.source[0]), 'items': dyn([${item}]), 'defaultMode': dyn(${modeOf("[v]")})}`)})
      + ${backwards(volumes, stays(`${last(volumes)}.name`), (at) => `'/spec/volumes/' + ${at}`)}
      + variables.used.map(s, ${patch("add", "'/spec/volumes/-'", `{'name': dyn(variables.volumeNames[s]), 'secret': dyn({'secretName': dyn(s), 'defaultMode': dyn(${modeOf(replacedBySecret)})})}`)})`,
    // An installer that replaces the whole object would drop the stamp of our last restart, and so cause another.
    `!variables.understood ? [] : [variables.stamps.filter(k, (k == ${literal(RESTARTED_AT)} || k.startsWith('certgen/')) && !(k in ${annotations}.orValue({})))].map(lost,
      (size(lost) > 0 && !${annotations}.hasValue() ? [${patch("add", "'/metadata/annotations'", "{}")}] : [])
      + lost.map(k, ${patch("add", "'/metadata/annotations/' + jsonpatch.escapeKey(k)", "variables.stamps[k]")}))[0]`,
    ...(rewiring.skipJobs.length > 0 ? [skipping] : []),
  ];
}

/** What the policies and the webhook have in common: their name, and the writes that they see. */
export function admissionScope(spec: Spec): {
  name: string;
  namespaceSelector: Mapping;
  rules: Mapping[];
  matchConditions: Mapping[];
} {
  const { rewiring, defaultNamespace: namespace } = spec;
  // The name must outlast a change to the rest, or the old policy would stay beside the new.
  const usual = rewiring.shared.filter((name) => !rewiring.otherKubeconfigs.has(name));
  const skips = rewiring.skipJobs.length > 0 ? ` || ${isToSkip(rewiring.skipJobs)}` : "";
  const writes = (apiGroups: string[], resources: string[], operations: string[]): Mapping => ({
    apiGroups,
    apiVersions: ["v1"],
    resources,
    operations,
  });
  return {
    name: `certgen.${namespace}.${digest(usual).slice(0, 10)}`,
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
    rules: [
      writes(["apps"], ["deployments", "statefulsets", "daemonsets"], ["CREATE", "UPDATE"]),
      writes(["batch"], ["cronjobs", "jobs"], ["CREATE", "UPDATE"]),
    ],
    matchConditions: variables({
      shares: `size(${sharedVolumes(podOf("object"), rewiring.shared)}) > 0${skips}`,
      "may-restart": `!(${isSpared(spec)})`,
      // A Job's template cannot change, so an update is rewired exactly if the Job was.
      "as-created": `request.resource.resource != 'jobs' || oldObject == null || size(${sharedVolumes(podOf("oldObject"), rewiring.shared)}) == 0`,
      // The Jobs of a CronJob are named after it.
      wanted: `!${literal(rewiring.except)}.exists(name, name == ${NAME}
        || object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'CronJob' && owner.name == name))`,
      stays: "!has(object.metadata.deletionTimestamp)",
      // Under a GitOps controller the policy comes before the moves, and a move that fails must be put back.
      ...(rewiring.managedBy && { moves: `!(${literal(ROLLED_BACK)} in object.metadata.?annotations.orValue({}))` }),
    }),
  };
}

function withBinding(spec: Spec, kind: string, version: string, rules: Mapping, binding: Mapping = {}): KubeObject[] {
  const { name, namespaceSelector, rules: resourceRules, matchConditions } = admissionScope(spec);
  const head = { apiVersion: `${ADMISSION}/${version}`, kind, metadata: { name } };
  return [
    {
      ...head,
      spec: {
        failurePolicy: "Fail",
        matchConstraints: { namespaceSelector, resourceRules },
        matchConditions,
        ...rules,
      },
    },
    { ...head, kind: `${kind}Binding`, spec: { policyName: name, ...binding } },
  ];
}

/** `version` is that of the MutatingAdmissionPolicy API: v1 from Kubernetes 1.36, and v1beta1 in 1.34 and 1.35. */
export function mutatingPolicy(spec: Spec, version: string): KubeObject[] {
  const expression = mutations(spec)
    .map((each) => `(${each})`)
    .join(" + ")
    .replace(/\s*\n\s*/g, " ");
  return withBinding(spec, "MutatingAdmissionPolicy", version, {
    reinvocationPolicy: "IfNeeded",
    variables: [...variables({ kubeconfigKey: literal(spec.rewiring.kubeconfigKey) }), ...mutationVariables(spec)],
    mutations: [{ patchType: "JSONPatch", jsonPatch: { expression } }],
  });
}

export const GUARD_MESSAGE = "it mounts the installer's shared Secrets and was not rewired";

const REMEDIES: Partial<Record<string, string>> = {
  renderer:
    "Pass it through certgen rewire, as Helm's post-renderer. A rollback to a revision from before that is refused too",
  kustomize: "Commit the patches that certgen rewire --patches makes from this version of the chart",
};

export function guardPolicy(spec: Spec): KubeObject[] {
  const remedy =
    REMEDIES[spec.rewiring.by ?? ""] ??
    "Run certgen rewire on it to see why, and certgen diff to see that the rewiring is in place";
  const validations = [{ expression: "false", message: `${GUARD_MESSAGE}. ${remedy}` }];
  return withBinding(spec, "ValidatingAdmissionPolicy", "v1", { validations }, { validationActions: ["Deny"] });
}
