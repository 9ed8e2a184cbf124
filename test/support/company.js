// A company's CA, made and run by openssl.
import { execFileSync } from "node:child_process";
import { makeCertificate } from "./openssl.js";
import { Workspace } from "./workspace.js";

const USAGE = "keyUsage=critical,keyCertSign,cRLSign,digitalSignature";
export const caLines = (pathLength) => [
  `basicConstraints=critical,CA:TRUE${pathLength === undefined ? "" : `,pathlen:${pathLength}`}`,
  USAGE,
];

export function companyCa({ cn = "Company Root", pathLength, extensions = [], ...rest } = {}) {
  return makeCertificate({ cn, days: 7300, ...rest, extensions: [...caLines(pathLength), ...extensions] });
}

function openssl(files, ...words) {
  return execFileSync("openssl", words, { cwd: new Workspace(files).dir, stdio: "pipe" });
}

/** With no `extensions`, it takes those of the request. */
export function signRequest(csr, issuer, { days = 3650, extensions, subject, flags = [] } = {}) {
  const files = { csr, ca: issuer.cert, key: issuer.key, lines: (extensions ?? []).join("\n") };
  const how = [
    ...(extensions ? ["-extfile", "lines"] : ["-copy_extensions", "copy"]),
    ...(subject ? ["-subj", subject] : []),
    ...flags,
  ];
  return openssl(files, ...`x509 -req -in csr -CA ca -CAkey key -days ${days}`.split(" "), ...how).toString();
}

export const asDer = (cert) => openssl({ cert }, "x509", "-in", "cert", "-outform", "DER");
export const asPkcs7 = (certs, form = "DER") =>
  openssl({ certs: certs.join("") }, "crl2pkcs7", "-nocrl", "-certfile", "certs", "-outform", form);

/** Signs every open request of the install in `w`, and has certgen accept the answers. */
export async function answerRequests(w, root, how, args = []) {
  const { requests } = await w.json(["ca", "request", "--dir", "requests", ...args]);
  const files = requests.map(({ file }) => w.write(`${file}.crt`, signRequest(w.read(file), root, how)));
  return w.json(["ca", "accept", ...files, "--root", w.write("company-root.crt", root.cert), ...args]);
}
