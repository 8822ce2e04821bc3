#!/bin/sh
# Runs around the distribution's installer, and speaks to machine-config-server.
#   confirm         before it: reports the hardware, and fails unless the server names a disk to erase
#   succeeded       after it: returns only once the server has stored the result, which disarms the machine
#   stopped UNIT    when its unit ends: reports a failure, which disarms the machine too
#   inspect         in place of it: reports the hardware, and restarts
cd /etc/mcs-install || exit 1
coreos_settings=/etc/coreos/installer.d/0000-mcs.yaml
# The server may override these.
quiet_seconds=0
stays_up=
# shellcheck source=/dev/null
[ ! -e settings ] || . ./settings

# Sets `code`, and leaves the body in the file `answer`.
send() {
  : >answer
  code=$(curl -q --config credential --cacert ca.crt --noproxy '*' --globoff --silent --show-error \
    --max-time 30 --output answer --write-out '%{http_code}' "$@")
}

reason() { sed -n 's/.*"detail":"\(.*\)"}$/\1/p' answer; }

pause() {
  echo "machine-config-server has not agreed yet (HTTP $code); trying again. $(reason)"
  sleep 5
}

# Sends a result until the server has taken it or refused it for good.
report() {
  while :; do
    send "$@"
    case $code in
      204) return 0 ;;
      400 | 401 | 409 | 413) return 1 ;;
    esac
    pause
  done
}

escape() { tr -d '\000-\011\013-\037' | sed 's/[\\"]/\\&/g'; }

# Usage: field KEY COMMAND...
field() {
  key=$1
  shift
  printf ',"%s":"%s"' "$key" "$("$@" 2>/dev/null | head -n 1 | escape)"
}

firmware() { if [ -d /sys/firmware/efi ]; then echo uefi; else echo bios; fi; }

# The variable's value follows four bytes of attributes.
secure_boot() { od -An -tu1 -j4 /sys/firmware/efi/efivars/SecureBoot-*; }

aliases() {
  find /dev/disk /dev/mapper /dev/md -type l 2>/dev/null | while read -r link; do
    printf '%s %s\n' "$link" "$(readlink -f "$link")"
  done | escape | sed 's/\(.*\) \(.*\)/"\1":"\2"/; $!s/$/,/'
}

# Usage: hardware CAN_WAIT
hardware() {
  disks=$(lsblk --json --bytes --output-all | sed 's/^ *//')
  [ -n "$disks" ] || disks='{"blockdevices":[]}'
  ports=$(ip -json link)
  printf '%s,"aliases":{%s},"interfaces":%s,"canWait":%s' "${disks%\}}" "$(aliases)" "${ports:-[]}" "$1"
  field vendor cat /sys/class/dmi/id/sys_vendor
  field product cat /sys/class/dmi/id/product_name
  field serial cat /sys/class/dmi/id/product_serial
  field uuid cat /sys/class/dmi/id/product_uuid
  field firmware firmware
  field firmwareVersion cat /sys/class/dmi/id/bios_version
  field secureBoot secure_boot
  field tpm cat /sys/class/tpm/tpm0/tpm_version_major
  field cpuModel sed -n 's/^model name[^:]*: //p' /proc/cpuinfo
  field cpus grep -c ^processor /proc/cpuinfo
  field memoryKibibytes sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo
  echo '}'
}

send_hardware() {
  udevadm settle --timeout 60 2>/dev/null
  hardware "$1" >hardware.json
  send --request-target /hardware --header 'Content-Type: application/json' --data-binary @hardware.json
}

# A controller can announce its disks one by one, and a choice among only some of them could be the wrong one.
await_all_disks() {
  known=
  for _ in 1 2 3 4 5 6; do
    present=$(echo /sys/block/*)
    [ "$present" != "$known" ] || return 0
    known=$present
    sleep "$quiet_seconds"
  done
}

# Sets `disk`. Only 200 with a device's name is a yes: a load balancer's page must not be taken for leave to erase.
ask_for_disk() {
  waits=0
  while :; do
    if [ "$waits" -lt 6 ]; then send_hardware true; else send_hardware false; fi
    disk=$(cat answer)
    case $code:$disk in
      200:*[!A-Za-z0-9/_.:-]*) ;;
      200:/dev/?*) return 0 ;;
      400:* | 401:* | 409:* | 413:*) return 1 ;;
      503:*DiskNotYetThere*) waits=$((waits + 1)) ;;
    esac
    pause
  done
}

# An array or a volume from the disk's past keeps the kernel from reading the new partition table.
stop_users_of() {
  for holder in /sys/class/block/"$1"/holders/*; do
    [ -e "$holder" ] || continue
    (stop_users_of "${holder##*/}")
    case ${holder##*/} in
      md*) mdadm --stop "/dev/${holder##*/}" ;;
      dm-*) dmsetup remove --retry "$(cat "$holder/dm/name")" ;;
    esac
  done
}

# Stopping an array makes udev look at its members, and start it again.
keep_udev_from_assembling() {
  mkdir -p /run/udev/rules.d
  for rules in 64-md-raid-assembly 65-md-incremental 69-dm-lvm 69-dm-lvm-metad; do
    ln -sf /dev/null "/run/udev/rules.d/$rules.rules"
  done
  udevadm control --reload
  udevadm settle --timeout 60
}

release_disk() {
  lsblk --noheadings --list --output KNAME,TYPE "$disk" | while read -r name type; do
    [ "$type" = disk ] || [ "$type" = part ] || continue
    [ -n "$(ls "/sys/class/block/$name/holders")" ] || continue
    keep_udev_from_assembling
    stop_users_of "$name"
  done
}

# Prints the network entries that lead the firmware's boot order, as far as the one that this boot came from.
leading_network_entries() {
  entries=$(efibootmgr --verbose 2>/dev/null)
  current=$(printf '%s\n' "$entries" | sed -n 's/^BootCurrent: //p')
  for number in $(printf '%s\n' "$entries" | sed -n 's/^BootOrder: //p' | tr , ' '); do
    case $number:$(printf '%s\n' "$entries" | grep "^Boot$number") in
      "$current":*) printf '%s' "$number" && return ;;
      *MAC\(* | *PXE*) printf '%s,' "$number" ;;
      *FvFile\(*) ;;
      *) return ;;
    esac
  done
}

prepare_installer() {
  release_disk
  echo "DISK=$disk" >environment
  # flatcar-install -n fails, and wipes the disk, if there is nothing to copy.
  [ -z "$(ls /run/systemd/network 2>/dev/null)" ] || echo COPY_NETWORK=-n >>environment
  if [ -e "$coreos_settings" ]; then
    sed -i '/^dest-device:/d' "$coreos_settings" && echo "dest-device: \"$disk\"" >>"$coreos_settings" || return 1
  fi
  leading=$(leading_network_entries)
  if [ -n "$leading" ] && [ -e pointer-uefi.ign ]; then
    sed "s/@ENTRIES@/$leading/" pointer-uefi.ign >pointer.new && mv pointer.new pointer.ign
  fi
  return 0
}

# GRUB reads ignition.firstboot, and CoreOS deletes it and the folder `ignition` after a good first boot.
add_first_boot_report() {
  [ -d failure ] || return 0
  udevadm settle --timeout 60
  boot=$(lsblk --noheadings --raw --paths --output NAME,LABEL "$disk" | sed -n 's/ boot$//p' | head -n 1)
  mkdir -p /run/mcs-boot && mount "$boot" /run/mcs-boot || return 0
  arguments=/run/mcs-boot/ignition.firstboot
  # The kernel cuts its command line off at 2,048 bytes, and the image's own arguments come last.
  if [ "$(wc -c <$arguments)" -lt 800 ] && cp -R failure /run/mcs-boot/ignition/mcs-failure; then
    cat $arguments first-boot.cfg >$arguments.new && mv $arguments.new $arguments
  fi
  umount /run/mcs-boot
}

case $1 in
  confirm)
    await_all_disks
    if ask_for_disk; then
      echo "machine-config-server lets the installer erase $disk"
      prepare_installer
      exit
    fi
    echo "this machine is no longer armed, so its disk is left as it is: $(reason)"
    touch refused
    case $code in 400 | 413) report --data result=failed --data-urlencode "detail=$(reason)" ;; esac
    systemctl --no-block reboot
    exit 1
    ;;
  succeeded)
    disk=$(sed -n 's/^DISK=//p' environment)
    add_first_boot_report
    report --data result=ok && exit 0
    echo "the disk is installed, but machine-config-server refused the report (HTTP $code), so there is no reboot"
    exit 1
    ;;
  stopped)
    [ "$SERVICE_RESULT" != success ] && [ ! -e refused ] || exit 0
    journalctl --sync
    said=$(journalctl --quiet --output cat --lines 4 "_SYSTEMD_UNIT=$2" | tail -c 600)
    report --data result=failed --data-urlencode "detail=$said (exit status $EXIT_STATUS)"
    # Once this returns, CoreOS goes to its emergency shell and takes the network down.
    [ -z "$stays_up" ] || echo "the installer has failed, and this system stays up for SSH"
    while [ -n "$stays_up" ] && [ "$(systemctl is-system-running)" != stopping ]; do sleep 2; done
    ;;
  inspect)
    await_all_disks
    for _ in 1 2 3 4 5 6 7 8 9 10 11 12; do
      send_hardware false
      case $code in 204 | 400 | 401 | 409 | 413) break ;; esac
      pause
    done
    echo "the hardware is reported (HTTP $code), and nothing is written. $(reason)"
    systemctl --no-block reboot
    ;;
esac
