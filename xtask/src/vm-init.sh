#!/busybox sh
# shellcheck shell=sh disable=SC1091
# The guest's first process. `kept` names the folders that the tests need, and `tests` runs them.
set -e
/busybox mkdir /bin /host /new
/busybox --install -s /bin
for module in /*.ko; do insmod "$module"; done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=524288 host /host
mount --bind /host /new
mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
mount -t devtmpfs devtmpfs /new/dev
mkdir /new/dev/pts /new/dev/shm
mount -t devpts devpts /new/dev/pts
for folder in etc run tmp var/tmp dev/shm; do mount -t tmpfs tmpfs "/new/$folder"; done
cp -a /host/etc/. /new/etc
chmod 755 /new/etc /new/run

# The checkout may lie in a folder that is now covered.
. /kept
for folder; do
    if ! [ -d "/new$folder" ]; then
        mkdir -p "/new$folder"
        mount --bind "/host$folder" "/new$folder"
    fi
done
umount -l /host
cp /busybox /tests /new/run
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
exec switch_root /new /bin/sh -c 'sh /run/tests 2>&1 | cat; sleep 1; /run/busybox poweroff -f'
