// Dials an address every 5 ms, and on SIGTERM prints how many dials ended in each way.
import { connect } from "node:net";

const [host, port] = process.argv.slice(2);
const counts = {};

const dials = setInterval(() => {
  const socket = connect({ host, port: Number(port), timeout: 10_000 });
  const end = (how) => {
    counts[how] = (counts[how] ?? 0) + 1;
    socket.destroy();
  };
  socket.on("connect", () => end("taken"));
  socket.on("timeout", () => end("unanswered"));
  socket.on("error", ({ code }) => end(["ECONNREFUSED", "ECONNRESET"].includes(code) ? "refused" : code));
}, 5);

process.once("SIGTERM", () => clearInterval(dials)).once("exit", () => console.log(JSON.stringify(counts)));
