#!/usr/bin/env bash
# The dracut module that stands in for CoreOS's own: it finds the config and the root as a live or an installed one does.
# shellcheck disable=SC2154 # dracut sets moddir, initdir and systemdsystemunitdir.

install() {
  inst_multiple curl grep
  inst_hook cmdline 90 "$moddir/claim-root.sh"
  for program in is-live-image find-config find-root setfiles; do
    inst_script "$moddir/$program" "/usr/bin/$program"
  done
  for unit in find-config.service find-root.service sysroot.mount; do
    inst_simple "$moddir/$unit" "$systemdsystemunitdir/$unit"
  done
  inst_simple "$moddir/few-devices.conf" "$systemdsystemunitdir/systemd-udev-trigger.service.d/few-devices.conf"
  systemctl -q --root "$initdir" mask dracut-{cmdline-ask,initqueue}.service systemd-{sysctl,tmpfiles-setup-dev}.service
  systemctl -q --root "$initdir" add-requires ignition-complete.target find-config.service
  systemctl -q --root "$initdir" add-requires initrd-root-fs.target sysroot.mount
  echo 'rd.neednet=1 ip=dhcp' >"$initdir/etc/cmdline.d/network.conf"
}
