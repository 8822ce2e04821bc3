#!/bin/sh
# Runs in the initramfs when the unit $1 has failed, and tells machine-config-server why.
# It sends Ignition's last line and nothing else, since the journal can hold the whole config.
cd "${0%/*}" || exit 0

last_line() {
  journalctl --boot --identifier ignition --output cat --all --lines 20 | {
    while IFS= read -r entry; do
      case $entry in *'Ignition failed:'*) line="Ignition failed:${entry#*Ignition failed:}" ;; esac
    done
    printf '%.4000s' "$line"
  }
}

# The journal may still be reading what Ignition wrote last.
for _ in 1 2 3; do
  journalctl --sync
  said=$(last_line)
  [ -z "$said" ] || break
  sleep 1
done

# The emergency shell waits for this, so it gives up soon.
printf '%s' "$said" | curl -q --config credential --cacert ca.crt --noproxy '*' --globoff --silent --output /dev/null \
  --max-time 15 --retry 2 --retry-delay 1 --retry-max-time 10 \
  --data result=failed --data-urlencode "unit=$1" --data-urlencode detail@-
