// Turns samples into Markdown tables, and keeps them for the JSON file.

/**
 * @typedef {{ atLeast: number } | { atMost: number }} Target
 * @typedef {object} Comparison two lists of samples, in which those at one index were taken in the same round
 * @property {string[]} labels
 * @property {number[]} ours
 * @property {number[]} other
 * @property {Target | undefined} [target] for ours divided by the other
 * @property {string[]} [extra] further cells
 */

/** @param {number[]} values */
export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] ?? Number.NaN) + (sorted[sorted.length >> 1] ?? Number.NaN)) / 2;
}

/** @param {number} value */
export const figure = (value) => (Math.abs(value) >= 100 ? value.toFixed(0) : value.toPrecision(3));

/** @param {number[]} values */
export function spread(values) {
  const range = values.length > 1 ? `${figure(Math.min(...values))} to ${figure(Math.max(...values))}` : "once";
  return `${figure(median(values))} (${range})`;
}

/**
 * Takes one sample of each contestant in every round. Every other round runs backwards, so that drift favours nobody.
 * @template Contestant, Sample
 * @param {number} rounds
 * @param {Contestant[]} contestants
 * @param {(contestant: Contestant) => Promise<Sample>} measure
 * @returns {Promise<(contestant: Contestant) => Sample[]>}
 */
export async function interleave(rounds, contestants, measure) {
  const samples = new Map(contestants.map((contestant) => [contestant, /** @type {Sample[]} */ ([])]));
  for (let round = 0; round < rounds; round++) {
    for (const contestant of round % 2 ? contestants.toReversed() : contestants)
      samples.get(contestant)?.push(await measure(contestant));
  }
  return (contestant) => samples.get(contestant) ?? [];
}

export class Report {
  /** @type {{ title: string, notes: string[], rows: { met?: boolean | undefined }[] }[]} */
  sections = [];
  /** @type {string[]} */
  failures = [];

  /** @param {string} title */
  section(title) {
    this.sections.push({ title, notes: [], rows: [] });
    console.log(`## ${title}\n`);
  }

  /** @param {string} text */
  note(text) {
    this.sections.at(-1)?.notes.push(text);
    console.log(`${text}\n`);
  }

  /**
   * Reports a failure and goes on, since a long run should not be lost to one model.
   * @param {string} what
   * @param {() => Promise<void>} work
   */
  async attempt(what, work) {
    try {
      await work();
    } catch (error) {
      this.failures.push(what);
      this.note(`**${what} failed:** ${error instanceof Error ? error.message : error}`);
    }
  }

  /**
   * @param {string[]} heads of the labels, of the two lists, and of the further cells
   * @param {Comparison[]} comparisons
   */
  compare(heads, comparisons) {
    const lines = comparisons.map(({ labels, ours, other, target, extra = [] }) => {
      const ratios = ours.map((value, round) => value / (other[round] ?? Number.NaN));
      const ratio = median(ratios);
      const met = target && ("atLeast" in target ? ratio >= target.atLeast : ratio <= target.atMost);
      const row = { heads, labels, ours, other, ratio, target, met, extra };
      this.sections.at(-1)?.rows.push(row);
      const bound = target ? ("atLeast" in target ? `≥ ${target.atLeast}` : `≤ ${target.atMost}`) : "";
      const verdict = target ? (met ? "yes" : "**no**") : "";
      return [...labels, spread(ours), spread(other), ...extra, spread(ratios), bound, verdict];
    });
    const all = [...heads, "ratio", "target", "met"];
    const table = [all, all.map(() => "---"), ...lines].map((cells) => `| ${cells.join(" | ")} |`);
    if (lines.length > 0) console.log(`${table.join("\n")}\n`);
  }
}
