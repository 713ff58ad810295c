// Generates file contents, and extracts fields from results.

/** `count` lines of the form `line 1`. */
export const generateNumberedLines = (count, lineEnding = '\n') =>
  Array.from({ length: count }, (_, index) => `line ${index + 1}${lineEnding}`).join('')

/** Seeded, incompressible bytes, which therefore appear verbatim inside a pack. `size` is a multiple of 4. */
export function generateRandomBytes(random, size) {
  return Buffer.from(Uint32Array.from({ length: size / 4 }, () => random() * 2 ** 32).buffer)
}

export const joinLines = (...lines) => lines.map((line) => `${line}\n`).join('')

/** The paths that a plan or an outcome changes. */
export const listChangedPaths = ({ changes }) => changes.map((change) => change.path)

export const getLabels = (checkpoints) => checkpoints.map((checkpoint) => checkpoint.label)

export const MIB = 1 << 20
