// Validates a tool's parameters and a plugin's config without invoking the caller's getters.
/** @import { Property, Tool } from './host.js' */

/**
 * Copies the data properties of `input`. Throws on an accessor, and on a key that is not in `allowedKeys`.
 * @param {unknown} input
 * @param {string[]} allowedKeys
 * @param {string} inputName
 * @returns {Record<string, any>}
 */
export function readPlainObject(input, allowedKeys, inputName) {
  let descriptors
  try {
    if (input === undefined) return {}
    const hasPlainPrototype =
      typeof input === 'object' && [Object.prototype, null].includes(Object.getPrototypeOf(input))
    if (hasPlainPrototype && !Array.isArray(input)) descriptors = Object.getOwnPropertyDescriptors(input)
  } catch (cause) {
    throw new TypeError(`The ${inputName} must be a plain object.`, { cause })
  }
  if (!descriptors) throw new TypeError(`The ${inputName} must be a plain object.`)
  const hint = allowedKeys.length > 0 ? `expected one of ${allowedKeys.join(', ')}` : 'no keys are allowed'
  for (const key of Reflect.ownKeys(descriptors)) {
    if (typeof key !== 'string' || !allowedKeys.includes(key))
      throw new TypeError(`Unknown key ${String(key)} in the ${inputName}; ${hint}.`)
    if (!('value' in descriptors[key]))
      throw new TypeError(`The ${inputName} must contain plain data, but ${key} is an accessor.`)
  }
  return Object.fromEntries(Object.entries(descriptors).map(([key, { value }]) => [key, value]))
}

/** @param {unknown} value */
const isWellFormedString = (value) => typeof value === 'string' && value.isWellFormed()

/** @type {Record<Property['type'], (value: unknown) => boolean>} */
const TYPE_VALIDATORS = {
  string: isWellFormedString,
  boolean: (value) => typeof value === 'boolean',
  integer: Number.isSafeInteger,
  array: (value) => Array.isArray(value) && value.every(isWellFormedString),
}

/**
 * Pi validates a model's arguments too, but other plugins can call a tool directly.
 * @param {unknown} input
 * @param {Tool['parameters']} schema
 */
export function parseParameters(input, { properties, required }) {
  const parameters = readPlainObject(input, Object.keys(properties), 'parameters')
  for (const [key, { type }] of Object.entries(properties)) {
    if (parameters[key] === undefined ? required.includes(key) : !TYPE_VALIDATORS[type](parameters[key])) {
      throw new TypeError(`The parameter ${key} must be a valid ${type}.`)
    }
  }
  return structuredClone(parameters)
}
