// What an authority's CA is called among certificates, in a plan and in its report.
const PREFIX = "ca:";

export function caStepId(authority: string): string {
  return PREFIX + authority;
}

export function isCaStep({ id }: { readonly id: string }): boolean {
  return id.startsWith(PREFIX);
}
