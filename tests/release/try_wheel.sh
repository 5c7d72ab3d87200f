#!/usr/bin/env bash
# The README's first commands, from a wheel in a clean environment, far from the checkout.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH TRAINWRIGHT_HOME TRAINWRIGHT_PROJECTS DAGSTER_HOME MLFLOW_TRACKING_URI

"${PYTHON:-python3}" -m venv "$work/an env"
export PATH="$work/an env/bin:$PATH"
pip wheel --quiet --no-deps --wheel-dir "$work" "$root"
pip install --quiet --no-compile --constraint "$root/constraints.txt" "$work"/trainwright-*.whl

mkdir -p "$work/my project/ml"
cd "$work/my project"
echo 'raise SystemExit("the wrong ml")' >ml/__init__.py
trainwright init table
sed -i 's/^preset: demo/preset: smoke/' configs/table.yaml
trainwright check configs/table.yaml --export checked
trainwright run configs/table.yaml 2>&1 | tee run.log
if grep -E 'Warning|WARNING|Traceback' run.log; then exit 1; fi
trainwright predict configs/table.yaml checked --format xlsx
test "$(find predictions -name '*.xlsx' | wc -l)" = 12
trainwright predict ready checked --format csv --out by_ready
test "$(find by_ready -name '*.csv' | wc -l)" = 12
trainwright extract checked --format json --out extracted
test "$(find extracted -name '*.json' | wc -l)" = 12

trainwright export configs/table.yaml --out exported
(
    "${PYTHON:-python3}" -m venv --without-pip "$work/small"
    export PATH="$work/small/bin:$PATH"
    install=(pip --python "$work/small" install --quiet --no-compile)
    "${install[@]}" --constraint "$root/constraints.txt" -r exported/requirements.txt
    "${install[@]}" --no-deps "$work"/trainwright-*.whl
    echo "The small install takes $(du -s --block-size=1MB "$work/small" | cut -f1) MB."
    test "$(du -s --block-size=1MB "$work/small" | cut -f1)" -le 400
    trainwright predict exported checked --format xlsx --out by_export
    test "$(find by_export -name '*.xlsx' | wc -l)" = 12
    trainwright extract checked --format json --out small_extracted
    diff -r --exclude='.*' extracted small_extracted
    port=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    trainwright serve exported --port "$port" &
    trap "kill $!" EXIT
    curl --silent --fail --noproxy '*' --retry 20 --retry-delay 1 --retry-connrefused \
        --form "file=@$(find checked -name '*.png' | sort | sed -n 1p)" "127.0.0.1:$port/extract" |
        grep -F '"model": "exported", "tables": [' >/dev/null
    if trainwright run configs/table.yaml 2>small.log; then exit 1; fi
    grep -F 'without --no-deps' small.log
)

trainwright init text
if trainwright run configs/text.yaml --set preset=smoke 2>text.log; then exit 1; fi
grep -F "pip install 'transformers>=5'" text.log
