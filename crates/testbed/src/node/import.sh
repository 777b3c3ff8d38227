#!/bin/sh
# Usage: import.sh ASSEMBLE NAME COMMAND PROGRAM...
#
# Gives containerd an image like the Dockerfile's. COMMAND is a JSON array. Nothing is compressed.
set -eu
assemble=$1 name=$2 command=$3
shift 3

cd "$(mktemp -d -p /run)"
sh "$assemble" root "$@"
tar -c -f layer.tar -C root .
digest=$(sha256sum layer.tar | cut -d ' ' -f 1)
cat >config.json <<END
{"os": "linux", "architecture": "$(dpkg --print-architecture)",
 "config": {"User": "65532:65532", "Env": ["PATH=/usr/local/bin"], "Cmd": $command},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}}
END
echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$name\"], \"Layers\": [\"layer.tar\"]}]" >manifest.json
tar -c manifest.json config.json layer.tar | ctr --namespace k8s.io images import -
rm -r "$PWD"
