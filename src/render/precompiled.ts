/** Compiled templates, by the digest of their source. The build fills this with the bundled ones, for the command. */
export const PRECOMPILED: Partial<Record<string, () => TemplateSpecification>> = {};
