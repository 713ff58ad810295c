#!/bin/sh
# Seeds every target from a real store, then fuzzes each for the given number of seconds. Needs cargo-fuzz and a built rewind.
set -eu
cd "$(dirname "$0")"
corpus=$PWD/corpus
rewind=$PWD/../npm/native/rewind
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
for target in targets/*.rs; do mkdir -p "$corpus/$(basename "$target" .rs)"; done

(
  export REWIND_HOME="$temp_directory/home" GIT_CONFIG_GLOBAL=/dev/null
  mkdir -p "$temp_directory/project/directory" && cd "$temp_directory/project"
  git init --quiet && seq 200 >directory/long && printf 'one\n2\nthree\n' >short && ln -s short link && chmod 600 short
  git add . && "$rewind" save
  "$rewind" run -- sh -c 'seq 201 >directory/long; printf "one\ntwo\nthree\n" >short; printf "\0" >binary; git add -N binary'
  git diff --binary >"$corpus/capsule/all" && git diff short >"$corpus/capsule/short"
  for version in 3 4; do git update-index --index-version $version && cp .git/index "$corpus/index/v$version"; done
  "$rewind" restore 2 -y && "$rewind" gc
  cd "$REWIND_HOME"/projects/*
  cat objects/pack/*.idx objects/pack/*.pack >"$corpus/pack/real"
  tail -c +9 cache >"$corpus/cache/real"
  cut -c10- history >"$corpus/history/real"
  commit=$(git rev-list --all -1)
  { git cat-file tree "$commit" && printf '\n====\n' && git cat-file blob "$commit:.rewind-notes"; } >"$corpus/tree/real"
  printf '{"id":"%s","units":[{"path":"a/b","has_old":true,"has_new":true}],"folders":[{"path":"a","original":448,"goal":493}]}' \
    "$commit" >"$corpus/journal/typical"
) >/dev/null
for host in ../__test__/fixtures/payloads/*/; do cp -R "$host" "$corpus/payload/$(basename "$host")"; done
cp run.sh "$corpus/shell/script"
printf '%s\n' 'sudo sh -c "cat <<EOF" | tee "$(pwd)" <<-E' 'password=a https://u:p@h' E >"$corpus/shell/typical"

for target in "$corpus"/*; do
  cargo fuzz run --dev --sanitizer none "$(basename "$target")" -- -max_total_time="${1:-60}"
done
