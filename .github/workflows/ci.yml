name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      # The scans are not in the repository, so the tests that need them are skipped here.
      PPAI_REQUIRE_DATA: ""
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - run: .ci/run

  # The panels' tests need Linux. These cover what differs elsewhere: paths, permissions, locks and the worker.
  platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    env:
      PYTHONUTF8: "1"
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - name: Run the worker on a private folder, with paths that are not ASCII
        run: |
          python -m pip install --target "../Müller 病人/packages" .
          python ProstatePancreasAI/ProstatePancreasAILib/worker.py "../Müller 病人/packages" demo -o "../Müller 病人/demo"
      - name: Test the engine's files, geometry and measures
        run: |
          python -m pip install -e . pytest hypothesis scikit-learn psutil picai-eval
          python -m pytest Testing/engine/test_{compare,geometry,image_files,released_formats}.py
