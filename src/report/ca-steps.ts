// What an authority's CA is called among certificates, in a plan and in its report.
const PREFIX = "ca:";

export function caStepId(authority: string): string {
  return PREFIX + authority;
}

/** A name may be given with the prefix, or without it. */
export function authorityOf(name: string): string {
  return name.startsWith(PREFIX) ? name.slice(PREFIX.length) : name;
}

export function isCaStep({ id }: { readonly id: string }): boolean {
  return id.startsWith(PREFIX);
}
