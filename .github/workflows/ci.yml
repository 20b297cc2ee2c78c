# Pushes images from main once the variable REGISTRY (such as HOST/OWNER) and the secrets
# REGISTRY_USER and REGISTRY_PASSWORD are set.
name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-22.04
    outputs:
      apps: ${{ steps.affected.outputs.apps }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - uses: actions/cache@v4
        with:
          path: ~/.cache/trainyard/toolchains/conda-packages
          key: toolchain-${{ hashFiles('tools/toolchain/*.lock') }}
      - run: .ci/step common
      - id: affected
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
        run: |
          # A first or forced push has no base that git knows, and then every app counts.
          git cat-file -e "$BASE^{commit}" || BASE=$(git hash-object -t tree /dev/null)
          apps=$(tools/affected "$BASE")
          echo "apps=$(jq -cRn '[inputs | select(length > 0)]' <<<"$apps")" >>"$GITHUB_OUTPUT"

  app:
    needs: lint
    if: needs.lint.outputs.apps != '[]'
    runs-on: ubuntu-22.04
    strategy:
      fail-fast: false
      matrix:
        app: ${{ fromJSON(needs.lint.outputs.apps) }}
    env:
      APP: ${{ matrix.app }}
    steps:
      - name: Make room for the frameworks
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/trainyard/toolchains/conda-packages
            ~/.cache/trainyard/toolchains/pypi-packages
          key: ${{ matrix.app }}-${{ hashFiles(format('apps/{0}/*.lock', matrix.app), 'tools/**/*.lock', 'third_party/**/*.lock') }}
      - run: .ci/step test "$APP"
      - run: .ci/step image "$APP"
      - name: Push
        if: github.event_name == 'push' && vars.REGISTRY != ''
        env:
          REGISTRY: ${{ vars.REGISTRY }}
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          tools/push "$APP" "$REGISTRY/$APP:$GITHUB_SHA"
