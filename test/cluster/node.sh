# Makes the private namespaces fit to be a node. Runs in the cluster's folder, with $NODE_IP and $SERVICE_RANGE set.
# No step reaches outside the namespaces.
set -eu

# The kubelet and containerd write to fixed paths.
mkdir -p kubelet sysfs /var/lib/kubelet /var/lib/cni
mount --bind kubelet /var/lib/kubelet
for scratch in /run /var/log /var/lib/cni; do
  mount -t tmpfs scratch "$scratch"
done

# The inherited /sys lists the machine's network devices, not ours.
mount -t sysfs -o ro sysfs sysfs
mount --bind sysfs/class/net /sys/class/net

# Cgroups and kernel settings belong to the machine, so they become read-only. crun takes one version of cgroups only.
if mountpoint -q /sys/fs/cgroup/unified; then
  umount /sys/fs/cgroup/unified
fi
for shared in /proc/sys/vm /proc/sys/kernel; do
  mount --bind "$shared" "$shared"
done
for shared in /proc/sys/vm /proc/sys/kernel $(findmnt --raw --noheadings --output TARGET --types cgroup,cgroup2); do
  mount -o remount,bind,ro "$shared"
done

# The kubelet starts only when it reads these values.
pretend() {
  copy=/run/$(basename "$1")
  echo "$2" >"$copy"
  mount --bind "$copy" "/proc/sys/$1"
}
pretend vm/overcommit_memory 1
pretend kernel/panic 10
pretend kernel/panic_on_oops 1

mount --make-rshared /

# Each pod's device would get an IPv6 address, and Chromium drops the requests of a page whenever an address comes or goes.
no_ipv6=/proc/sys/net/ipv6/conf/default/disable_ipv6
if [ -e $no_ipv6 ]; then
  echo 1 >$no_ipv6
fi

# There is no default route, so every address outside the cluster is unreachable at once.
ip link add pods type bridge
ip link set pods address 02:00:00:00:00:01 up
ip address add "$NODE_IP/24" dev pods
ip route add "$SERVICE_RANGE" dev pods
