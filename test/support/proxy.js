// A plain-HTTP proxy to a real apiserver, for the faults that the server itself will not produce.
import { createServer } from "node:http";
import { request as forward } from "node:https";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { freePort } from "./control-plane.js";

/**
 * `intercept(request, phase)` runs "before" a request is passed on and "after" the server has answered it. It may wait.
 * If it gives "drop", the connection is cut, and if it gives a number, that status is the answer.
 */
export async function startProxy(plane, intercept = () => {}) {
  const sockets = new Set();
  const proxy = { sockets, opened: 0, intercept };
  const server = createServer(async (request, response) => {
    const stopped = async (phase) => {
      const fault = await proxy.intercept(request, phase);
      if (fault === "drop") request.socket.destroy();
      else if (fault) response.writeHead(fault).end("{}");
      return Boolean(fault);
    };
    const body = Buffer.concat(await request.toArray().catch(() => []));
    if (await stopped("before")) return;
    const { method, headers } = request;
    const options = { ...plane.admin, method, headers: { ...headers, host: "127.0.0.1" }, agent: false };
    const sent = forward(plane.url + request.url, options, async (reply) => {
      if (await stopped("after")) return reply.destroy();
      response
        .writeHead(reply.statusCode, {
          "content-type": "application/json",
          "content-encoding": reply.headers["content-encoding"] ?? "identity",
        })
        .flushHeaders();
      reply.on("error", () => response.destroy()).pipe(response);
    });
    sent.on("error", () => response.destroy()).end(body);
    response.on("close", () => response.writableEnded || method !== "GET" || sent.destroy());
  });
  // As some proxies do, it never closes an idle connection.
  server.keepAliveTimeout = 0;
  server.on("connection", (socket) => {
    proxy.opened++;
    sockets.add(socket.on("close", () => sockets.delete(socket)));
  });
  const port = await freePort();
  await new Promise((settle) => server.listen(port, "127.0.0.1", settle));
  proxy.config = (contexts = ["default"], user = {}) => ({
    clusters: [{ name: "proxy", cluster: { server: `http://127.0.0.1:${port}`, "insecure-skip-tls-verify": true } }],
    users: [{ name: "proxy", user }],
    contexts: contexts.map((name) => ({ name, context: { cluster: "proxy", user: "proxy" } })),
  });
  proxy.stop = () => (server.closeAllConnections(), server.close());
  return proxy;
}

/** An HTTP proxy that leads every CONNECT to this port of loopback, and notes what it was asked for. */
export async function startConnectProxy(to) {
  const asked = [];
  const server = createServer().on("connect", ({ url, headers }, client) => {
    asked.push({ url, authorization: headers["proxy-authorization"] });
    const onward = connect(to, "127.0.0.1", () => client.write("HTTP/1.1 200 OK\r\n\r\n"));
    pipeline(client, onward, client, () => {});
  });
  const port = await freePort();
  await new Promise((settle) => server.listen(port, "127.0.0.1", settle));
  return { address: `127.0.0.1:${port}`, asked, stop: () => server.close() };
}
