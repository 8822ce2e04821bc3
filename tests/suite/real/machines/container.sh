#!/bin/sh
# Boots the host's systemd as PID 1 of new namespaces, with ETC as /etc and with none of the host's services.
# It shares the host's network, is root only in a user namespace of its own, and can write only to ETC.
#   container.sh ETC CGROUP    CGROUP is an empty cgroup v2 directory that the caller removes afterwards
set -eu
etc=$1

if [ $$ != 1 ]; then
  echo $$ >"$2/cgroup.procs"
  exec unshare --map-root-user --mount --pid --cgroup --uts --ipc --fork --kill-child sh "$0" "$etc"
fi

root=$etc.root
mkdir -p "$root"
mount -t tmpfs root "$root"
cd "$root"
mkdir -p usr etc proc sys dev run tmp var old
mount --rbind /usr usr
mount -o remount,bind,ro usr
for name in bin sbin lib lib64; do ln -s "usr/$name" "$name"; done
mount --bind "$etc" etc
mount -t proc proc proc
mount -t tmpfs sys sys
mkdir -p sys/fs/cgroup
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs dev dev
for name in null zero random urandom; do
  touch "dev/$name"
  mount --bind "/dev/$name" "dev/$name"
done

# The distribution's targets stay, and every service that they would pull in goes.
for name in system system-generators system-preset; do mount -t tmpfs none "usr/lib/systemd/$name"; done
for name in sysinit basic multi-user; do cp "/usr/lib/systemd/system/$name.target" usr/lib/systemd/system; done
echo 'disable *' >usr/lib/systemd/system-preset/99-default.preset
echo 'root:x:0:0::/root:/bin/sh' >etc/passwd
echo 'root:x:0:' >etc/group

pivot_root . old
umount --lazy /old
exec env -i container=test /usr/lib/systemd/systemd --unit=multi-user.target --default-standard-output=null
