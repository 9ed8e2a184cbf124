/** How a printed command differs from the run that prints it. */
export interface CommandChanges {
  /** With only the flags that find the install. */
  readonly bare?: boolean;
  /** State has the vars and recipients by now, so the flags that set them are left out. */
  readonly stored?: boolean;
  /** It reads this folder, in place of the run's own sources. */
  readonly against?: string;
  /** It cannot do without a source, so one is shown if the run has none: a context, or for `files` a folder. */
  readonly needsSource?: boolean | "files";
  /** The context that this run took because it was the current one. */
  readonly context?: string | undefined;
  /** It is for another machine, where only the profile means the same. */
  readonly elsewhere?: boolean;
}

/** Gives a certgen command, ready to paste: these words, and each flag of this run that the command takes. */
export type CommandLine = (words: readonly string[], changes?: CommandChanges) => string;
