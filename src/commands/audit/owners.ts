// Which entry of the profile a place belongs to.
import type { Place } from "../../inventory/place.js";
import type { OutputSpec, Spec } from "../../profile/spec.js";

export class Owners {
  readonly #secrets: Map<string, OutputSpec>;
  readonly #files: Map<string, string>;

  constructor(readonly spec: Spec) {
    // By name alone: an audit must know an install that lies in another namespace than the vars say.
    this.#secrets = new Map(
      spec.outputs.filter(({ kind }) => kind === "secret").map((output) => [output.name, output]),
    );
    this.#files = new Map(
      [...spec.certificates.values()].flatMap(({ component, file, kubeconfig }) =>
        [`${file}.crt`, `${file}.key`, kubeconfig?.file].flatMap((name) =>
          name === undefined ? [] : [[name, component] as const],
        ),
      ),
    );
  }

  outputAt({ secret }: Place): OutputSpec | undefined {
    return this.#secrets.get(secret ?? "");
  }

  componentAt(place: Place): string | undefined {
    if (place.secret === undefined)
      return place.kind === undefined ? this.#files.get(place.file?.replace(/^.*[/\\]/, "") ?? "") : undefined;
    const holds = this.outputAt(place)?.holds;
    return holds?.kind === "certificate" ? holds.certificate.component : undefined;
  }
}
