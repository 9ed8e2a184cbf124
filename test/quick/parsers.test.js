// Seeded properties of the PEM scanners and the name parser.
import { generateKeyPairSync, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { Certificate } from "../../src/pki/certificate.ts";
import { strictBlocks } from "../../src/pki/go/pem.ts";
import { namesHost, parseSan } from "../../src/pki/names.ts";
import { derOf, scanPem } from "../../src/pki/pem.ts";
import * as der from "../support/der.js";

const holds = (...parts) => fc.assert(fc.property(...parts), { seed: 14, numRuns: 400 });
const anyText = fc.string({ unit: "binary" });

describe("the PEM scanners", () => {
  const block = fc.record({
    label: fc.constantFrom("CERTIFICATE", "PRIVATE KEY", "EC PARAMETERS"),
    der: fc.uint8Array({ minLength: 1, maxLength: 200 }).map(Buffer.from),
  });
  const blocks = fc.array(block, { maxLength: 4 });
  const written = (list, between = "") => list.map((each) => der.pem(each.der, each.label)).join(`${between}\n`);
  const scanned = (text) => scanPem(text).blocks.map(({ label, pem }) => ({ label, der: derOf(pem) }));
  const strict = (text) => strictBlocks(text).map(({ label, der }) => ({ label, der }));
  const mangling = fc.constantFrom(
    (text) => text.replaceAll("\n", "\r\n"),
    (text) => text.replaceAll("\n", "\\n"),
    (text) => text.replaceAll("\n", " "),
    (text) => text.replace(/^/gm, "\t "),
    (text) => Buffer.from(text).toString("base64"),
    (text) => JSON.stringify({ text }),
  );

  it("find exactly the blocks that were written, whatever lies between them", () =>
    holds(blocks, anyText, (list, between) => {
      for (const scan of [scanned, strict]) expect(scan(written(list, between))).toEqual(list);
    }));

  it("the kind one sees through what editors and templates do to them", () =>
    holds(blocks, mangling, (list, mangle) => void expect(scanned(mangle(written(list)))).toEqual(list)));

  it("never give a part of a block for the whole, and the kind one says that it was cut", () =>
    holds(block, fc.nat(), (one, at) => {
      const text = written([one]);
      const cut = text.slice(0, at % (text.length - 1));
      expect(scanned(cut)).toEqual([]);
      expect(strict(cut)).toEqual([]);
      expect(scanPem(cut).truncated).toEqual(cut.includes(`${one.label}-----`));
    }));

  it("the kind one finds all that the strict one does", () => {
    const scrap = fc.oneof(
      block.map((one) => written([one])),
      anyText,
      fc.constantFrom("-----BEGIN CERTIFICATE-----\n", "-----END CERTIFICATE-----\n", "\n", "QUJD\n"),
    );
    holds(
      fc.array(scrap),
      (parts) => void expect(scanned(parts.join(""))).toEqual(expect.arrayContaining(strict(parts.join("")))),
    );
  });
});

describe("the name parser", () => {
  const { privateKey: key } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const host = fc.domain().filter((name) => !name.includes("xn--"));
  const names = fc.oneof(
    anyText,
    fc.string(),
    host,
    fc.ipV4(),
    fc.ipV4Extended(),
    fc.ipV6(),
    fc.emailAddress(),
    fc.webUrl(),
  );

  it("gives a canonical form, which it reads back unchanged", () =>
    holds(names, (text) => {
      const san = parseSan(text);
      expect(san && parseSan(san.value)).toEqual(san);
    }));

  it("takes for an address exactly what Node does", () =>
    holds(names, (text) => void expect(parseSan(text)?.type === "ip").toBe(isIP(text) !== 0)));

  it("accepts no name that would make Go refuse the certificate, or that reads back as another", () =>
    holds(names, (text) => {
      const san = parseSan(text);
      if (san === undefined || san.type === "ip") return;
      const { go, sans } = new Certificate(
        der.certificate({ key, subject: der.name("x"), extensions: [der.altNames([der[san.type](san.value)])] }),
      );
      expect(typeof go).toBe("object");
      expect(sans).toEqual([san]);
    }));

  it("matches a host as OpenSSL does", () =>
    holds(host, fc.constantFrom("", "*.", "a."), fc.constantFrom("", "a.", "A.", "a.b."), (domain, listed, dialled) => {
      const bytes = der.certificate({
        key,
        subject: der.name("x"),
        extensions: [der.altNames([der.dns(listed + domain)])],
      });
      expect(namesHost([parseSan(listed + domain)], dialled + domain)).toBe(
        new X509Certificate(bytes).checkHost(dialled + domain) !== undefined,
      );
    }));

  it("reads any CN as it was written, and no O out of it", () =>
    holds(
      fc.oneof(
        fc.string({ unit: "binary", minLength: 1 }),
        fc.string({ unit: fc.constantFrom(...'O=+, \\\n#"x'), minLength: 1 }),
      ),
      (text) => {
        const { cn, o } = new Certificate(der.certificate({ key, subject: der.name(text) }));
        expect(cn).toEqual(text);
        expect(o).toEqual([]);
      },
    ));
});
