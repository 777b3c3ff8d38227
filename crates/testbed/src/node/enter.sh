#!/bin/sh
# Usage: enter.sh COMMAND...
#
# Runs as the first process of new network, mount, process and host-name namespaces. Prepares them
# for a node, runs the command, and removes the containers' cgroups, which no namespace would.
set -eu
[ $$ -eq 1 ]

mount --make-rprivate /
mount --make-rshared /
for folder in /run /var/lib/containerd /var/lib/kubelet /var/lib/cni /var/log/containers; do
    mkdir -p $folder
    mount -t tmpfs tmpfs $folder
done

# kubelet rewrites these, and they belong to the whole machine.
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    cat /proc/sys/$setting >/run/"${setting##*/}"
    mount --bind /run/"${setting##*/}" /proc/sys/$setting
done

hostname node
ip link set lo up
# With an address of its own, or the bridge would take another each time a pod comes or goes.
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add "$NODE_ADDRESS/24" dev cni0
ip link set cni0 up
ip route add "$SERVICE_RANGE" dev cni0
echo 1 >/proc/sys/net/ipv4/ip_forward

status=0
"$@" || status=$?

state=/run/containerd/runc/k8s.io
for container in $(runc --root $state list --quiet); do
    runc --root $state delete --force "$container" || true
done
exit $status
