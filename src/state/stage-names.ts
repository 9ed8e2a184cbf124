export const STAGES = ["trust", "issue", "drop"] as const;

export type Stage = (typeof STAGES)[number];
