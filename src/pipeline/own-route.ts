// Reaching a rewired install's own API with nothing but the host's kubeconfig. The credential is the administrator's in
// state, so it is right at every stage of a rotation.
import { once } from "node:events";
import type { Duplex } from "node:stream";
import { errno, explain } from "../errors.js";
import type { Api } from "../kube/api.js";
import type { OwnRoute } from "../kube/clusters.js";
import { undefinedOn } from "../kube/errors.js";
import type { Route } from "../kube/route.js";
import { hostOf } from "../pki/names.js";
import { base64 } from "../pki/pem.js";
import { keptSecretsOf, type KubeconfigSpec, type Spec, type WorkloadRule } from "../profile/spec.js";
import { leafOf, trustBundle } from "../render/material.js";
import type { State } from "../state/state.js";
import { mountsOf } from "../workloads/analysis/mounts.js";
import { apiRuleOf, portOf, programOf } from "../workloads/analysis/programs.js";
import { hasEnded, isReady } from "../workloads/analysis/rollout-status.js";
import { ownSecretsOf } from "../workloads/rewiring/rewire.js";
import { digText } from "../yaml/read.js";

async function throughHost(spec: Spec, rule: WorkloadRule, home: Api): Promise<Duplex | undefined> {
  const { openTunnel } = await import("../kube/tunnel.js");
  const secrets = [...ownSecretsOf(rule), ...spec.rewiring.secrets];
  const pods = await home
    .list({ apiVersion: "v1", kind: "Pod", namespace: spec.defaultNamespace })
    .catch(undefinedOn(403));
  const [found] = (pods ?? [])
    .flatMap((pod) => {
      const program = programOf(spec, pod);
      const serves = program?.rule === rule && mountsOf(pod, "Secret").some((name) => secrets.includes(name));
      return serves && !hasEnded(pod) && digText(pod, "status", "phase") === "Running" ? { pod, program } : [];
    })
    .sort((a, b) => Number(isReady(b.pod)) - Number(isReady(a.pod)));
  return found && openTunnel(home, found.pod, portOf(found.program));
}

async function directly(url: string, cluster: string): Promise<Duplex> {
  const socket = (await import("node:net")).connect({
    host: hostOf(url),
    port: Number(new URL(url).port || 443),
    timeout: 5000,
  });
  socket.once("timeout", () => socket.destroy(new Error("no answer")));
  await once(socket, "connect").catch((error: unknown) => {
    const message = `none of its pods could be reached by port forwarding, nor ${url} directly (${errno(error) ?? explain(error)}). A context serves too: --context ${cluster}=CONTEXT`;
    throw Object.assign(new Error(message), { code: errno(error) });
  });
  return socket.setTimeout(0);
}

/** The way in that a component's kubeconfig gives, if state has its certificate. */
export function routeFromState(state: State, id: string, { server, trust }: KubeconfigSpec): Route | undefined {
  const [{ cert, key }, ca] = [leafOf(state, id), trustBundle(state, trust)];
  if (!cert || !key || !ca) return undefined;
  return {
    cluster: { name: "cluster", server, caData: base64(ca), skipTLSVerify: false },
    user: { name: id, certData: base64(cert), keyData: base64(key) },
  };
}

export function ownRoute(spec: Spec, state: State | undefined): OwnRoute | undefined {
  const [rule, administrator] = [apiRuleOf(spec), spec.certificates.get(spec.migration?.administrator ?? "")];
  const [cluster, outside] = [rule?.endpoint?.cluster, administrator?.kubeconfig];
  if (!spec.rewiring.by || !state || !rule || !cluster || !administrator || !outside) return undefined;
  // Every certificate that the server has had must name what its own components dial.
  const inside = spec.outputs.find((output) => output.cluster === spec.defaultCluster && output.kubeconfig)?.kubeconfig;
  // Adopted state may have only the one that the installer's Secret held.
  const id = state.certificates.has(administrator.id)
    ? administrator.id
    : [...spec.certificates.keys()].find((each) => keptSecretsOf(spec, each).length > 0);
  const route = routeFromState(state, id ?? "", { ...outside, server: (inside ?? outside).server });
  return (
    route && {
      cluster,
      route,
      connect: async (home) => (home && (await throughHost(spec, rule, home))) ?? directly(outside.server, cluster),
    }
  );
}
