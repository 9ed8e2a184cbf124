// DER, read as strictly as Go reads it. The ASN.1 libraries take BER too, and so could not tell what Go refuses.

export const TAG = {
  boolean: 0x01,
  integer: 0x02,
  bits: 0x03,
  octets: 0x04,
  oid: 0x06,
  sequence: 0x30,
  set: 0x31,
  utcTime: 0x17,
  generalizedTime: 0x18,
} as const;

/** Its message continues "it …". */
export class Refusal extends Error {}

export function refuseUnless(sound: boolean, what: string): asserts sound {
  if (!sound) throw new Refusal(what);
}

export interface Element {
  readonly tag: number;
  readonly body: Buffer;
  readonly whole: Buffer;
}

/** The elements of one structure, in turn. As in Go, whatever follows the last one that is asked for is passed over. */
export class Elements {
  /** `part` names the structure in refusals. */
  constructor(
    private rest: Buffer,
    readonly part: string,
  ) {}

  check(sound: boolean): asserts sound {
    if (!sound) throw new Refusal(`has a malformed ${this.part}`);
  }

  get isEmpty(): boolean {
    return this.rest.length === 0;
  }

  has(tag: number): boolean {
    return this.rest[0] === tag;
  }

  next(wanted?: number): Element {
    const [tag = 0x1f, first = 0x80] = [this.rest[0], this.rest[1]];
    const digits = first > 0x7f ? first - 0x80 : 0;
    this.check(
      tag === (wanted ?? tag) &&
        (tag & 0x1f) !== 0x1f &&
        first !== 0x80 &&
        digits <= 4 &&
        this.rest.length >= 2 + digits,
    );
    const length = digits > 0 ? this.rest.readUIntBE(2, digits) : first;
    const end = 2 + digits + length;
    this.check(end <= this.rest.length && (digits === 0 || (length > 0x7f && this.rest[2] !== 0)));
    const element = { tag, body: this.rest.subarray(2 + digits, end), whole: this.rest.subarray(0, end) };
    this.rest = this.rest.subarray(end);
    return element;
  }

  enter(tag: number = TAG.sequence, part = this.part): Elements {
    return new Elements(this.next(tag).body, part);
  }

  optional(tag: number): Elements | undefined {
    return this.has(tag) ? this.enter(tag) : undefined;
  }

  all<T>(read: (elements: Elements) => T): T[] {
    const items: T[] = [];
    while (!this.isEmpty) items.push(read(this));
    return items;
  }

  /** false if there is none. */
  flag(): boolean {
    if (!this.has(TAG.boolean)) return false;
    const { body } = this.next();
    this.check(body.length === 1 && (body[0] === 0 || body[0] === 0xff));
    return body[0] === 0xff;
  }

  integer(tag: number = TAG.integer): bigint {
    const { body } = this.next(tag);
    const isPadded = body.length > 1 && [0, -1].includes(body.readInt16BE() >> 7);
    this.check(body.length > 0 && !isPadded);
    return BigInt.asIntN(8 * body.length, BigInt(`0x${body.toString("hex")}`));
  }

  /** One that fits in 64 bits. */
  number(tag?: number): number {
    const value = this.integer(tag);
    this.check(value === BigInt.asIntN(64, value));
    return Number(value);
  }

  /** `widest` is the most bytes that one of its numbers may take. */
  oid(widest = 5): string {
    const arcs: number[] = [];
    let [arc, width] = [0, 0];
    for (const byte of this.next(TAG.oid).body) {
      this.check((width > 0 || byte !== 0x80) && ++width <= widest);
      arc = arc * 0x80 + (byte & 0x7f);
      if (byte > 0x7f) continue;
      this.check(widest > 5 || arc < 2 ** 31);
      arcs.push(arc);
      [arc, width] = [0, 0];
    }
    const [first, ...others] = arcs;
    this.check(first !== undefined && width === 0);
    const root = Math.min(Math.floor(first / 40), 2);
    return [root, first - 40 * root, ...others].join(".");
  }

  bits(): Buffer {
    const { body } = this.next(TAG.bits);
    const [unused = 8, bytes] = [body[0], body.subarray(1)];
    this.check(unused < 8 && ((bytes.at(-1) ?? 0xff) & ((1 << unused) - 1)) === 0);
    return bytes;
  }
}
