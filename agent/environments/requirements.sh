# shellcheck shell=sh
# Makes $DROVER_ENVIRONMENT a virtual environment that has the job's requirements, and sees all that
# the Python on the PATH does.
python=$(command -v python3 || command -v python) || {
  echo "Requirements need a Python on the PATH."
  exit 127
}
export VIRTUAL_ENV="$DROVER_ENVIRONMENT"
"$python" -m venv --without-pip --system-site-packages "$VIRTUAL_ENV"
site=$("$VIRTUAL_ENV/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
ln -s "$site" "$VIRTUAL_ENV/site-packages"
# That Python may be in a virtual environment itself, which the flag above would pass over.
"$python" -c 'import site; print(*site.getsitepackages(), sep="\n")' >"$site/base.pth"
printf '#!/bin/sh\nexec "%s/bin/python" -m pip "$@"\n' "$VIRTUAL_ENV" >"$VIRTUAL_ENV/bin/pip"
chmod +x "$VIRTUAL_ENV/bin/pip"
if command -v uv >/dev/null; then
  uv pip install --compile-bytecode --python "$VIRTUAL_ENV/bin/python" -r .drover-requirements.txt
else
  "$VIRTUAL_ENV/bin/pip" install --disable-pip-version-check -r .drover-requirements.txt
fi
