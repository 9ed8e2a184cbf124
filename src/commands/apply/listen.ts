import type { Server } from "node:net";
import { fail } from "../../errors.js";
import { quote } from "../../text/words.js";

export async function listenOn(server: Server, address: string, flag: string): Promise<void> {
  const [, host, port] = /^(?:\[?(.*?)\]?:)?(\d{1,5})$/.exec(address) ?? [];
  if (port === undefined || Number(port) > 65_535)
    fail("usage", `${quote(address)} is not an address.`, "Write HOST:PORT, or :PORT for all interfaces.", flag);
  await new Promise<void>((resolve, reject) =>
    server.once("error", reject).listen(Number(port), host === "" ? undefined : (host ?? "127.0.0.1"), resolve),
  ).catch((error: unknown) =>
    fail("usage", `Cannot listen on ${address}: ${(error as Error).message}.`, "Choose another address.", flag),
  );
}
