name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      matrix:
        python: ["3.10", "3.12"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install -y libgl1 libquadmath0 libopencv-dnn-dev libopencv-imgcodecs-dev
      - run: bash .ci/run

  # MXNet has no wheel for these systems, so only prediction is tested.
  predict:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install -e . pytest
      - run: >-
          pytest -rfEs -k "not shipped_files and not real_crops"
          tests/test_prediction_only.py
          tests/pipelines/test_pretrained.py
          tests/tasks/test_suppression.py
          tests/events/test_rules.py
          tests/events/test_tracker.py
          tests/utils/test_image.py
          tests/video/test_files.py
          tests/video/test_wildcards.py
