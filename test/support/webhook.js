import { createServer } from "node:https";
import { freePort, until } from "./control-plane.js";

/** A TLS admission webhook that refuses everything, so that its words prove that the apiserver reached it. */
export async function serveWebhook({ cert, key }) {
  const server = createServer({ cert, key }, async (request, response) => {
    const { apiVersion, kind, request: review } = JSON.parse(Buffer.concat(await request.toArray()));
    response.setHeader("content-type", "application/json");
    response.end(
      JSON.stringify({
        apiVersion,
        kind,
        response: { uid: review.uid, allowed: false, status: { message: "the webhook was reached" } },
      }),
    );
  });
  const port = await freePort();
  await new Promise((settle) => server.listen(port, "127.0.0.1", settle));
  return { port, close: () => (server.closeAllConnections(), server.close()) };
}

/** It guards only ConfigMaps that are labelled with its name. */
export function webhookConfiguration(name, clientConfig, annotations) {
  const rules = [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["configmaps"] }];
  const webhook = {
    name: "check.example.com",
    clientConfig,
    rules,
    objectSelector: { matchLabels: { hook: name } },
    sideEffects: "None",
    admissionReviewVersions: ["v1"],
  };
  return {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "ValidatingWebhookConfiguration",
    metadata: { name, ...(annotations && { annotations }) },
    webhooks: [webhook],
  };
}

export function webhookAnswer(plane, name) {
  const body = { metadata: { generateName: "probe-", labels: { hook: name } } };
  return until(
    "the webhook to be called",
    async () => (await plane.api("/api/v1/namespaces/default/configmaps", { method: "POST", body })).body.message,
  );
}
