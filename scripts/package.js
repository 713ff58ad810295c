'use strict'
// Packs one of a release's tarballs into OUTPUT_DIRECTORY:
//   node scripts/package.js OUTPUT_DIRECTORY linux-x64-gnu    a platform package, from the binaries in npm/native
//   node scripts/package.js OUTPUT_DIRECTORY main             the package that users install, which has no binaries

const { execSync } = require('node:child_process')
const fs = require('node:fs')
const os = require('node:os')
const path = require('node:path')

const repositoryRoot = path.dirname(__dirname)
const platforms = fs.readdirSync(path.join(repositoryRoot, 'npm/platforms'))
const [outputDirectory, packageKind] = process.argv.slice(2)
if (![...platforms, 'main'].includes(packageKind)) {
  console.error(`Usage: node scripts/package.js OUTPUT_DIRECTORY main|${platforms.join('|')}`)
  process.exit(2)
}

const stagingDirectory = fs.mkdtempSync(path.join(os.tmpdir(), 'rewind-package-'))
process.on('exit', () => fs.rmSync(stagingDirectory, { recursive: true }))

/** @param {string} directory */
const readManifest = (directory) =>
  JSON.parse(fs.readFileSync(path.join(repositoryRoot, directory, 'package.json'), 'utf8'))
/**
 * @param {string} sourcePath
 * @param {string} targetPath
 */
const copyToStaging = (sourcePath, targetPath = sourcePath) =>
  fs.cpSync(path.join(repositoryRoot, sourcePath), path.join(stagingDirectory, targetPath), { recursive: true })
const mainManifest = readManifest('.')

function stageMainPackage() {
  for (const entry of [...mainManifest.files, 'README.md']) if (!entry.startsWith('!')) copyToStaging(entry)
  fs.rmSync(path.join(stagingDirectory, 'npm/native'), { recursive: true, force: true })
  // They are added only here, because `npm ci` fails on optional dependencies that aren't published yet.
  const dependencyEntries = platforms.map((name) => [readManifest(`npm/platforms/${name}`).name, mainManifest.version])
  return {
    ...mainManifest,
    scripts: undefined,
    devDependencies: undefined,
    optionalDependencies: Object.fromEntries(dependencyEntries),
  }
}

function stagePlatformPackage() {
  copyToStaging('npm/native', '.')
  const { version, license, engines } = mainManifest
  const files = [packageKind.startsWith('win32') ? 'rewind.exe' : 'rewind', 'rewind.node']
  // Yarn would otherwise keep the executable in a zip file.
  return { ...readManifest(`npm/platforms/${packageKind}`), version, license, engines, files, preferUnplugged: true }
}

const manifest = packageKind === 'main' ? stageMainPackage() : stagePlatformPackage()
// Provenance needs the manifest to name the repository that built it.
if (process.env.GITHUB_REPOSITORY) manifest.repository = `github:${process.env.GITHUB_REPOSITORY}`
copyToStaging('LICENSE')
fs.writeFileSync(path.join(stagingDirectory, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`)
fs.mkdirSync(outputDirectory, { recursive: true })
// On Windows npm is a script, which needs a shell. The path is in the environment so that it needs no quoting.
execSync('npm pack --silent', {
  cwd: stagingDirectory,
  env: { ...process.env, npm_config_pack_destination: path.resolve(outputDirectory) },
  stdio: 'inherit',
})
