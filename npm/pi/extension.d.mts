/** The Pi extension. Pi calls it with its `ExtensionAPI`. */
export default function rewind(pi: object): void
