#!/bin/sh
# Runs around the distribution's installer, and speaks to machine-config-server.
#   confirm         before it: fails unless the machine is still armed for this very installation
#   succeeded       after it: returns only once the server has stored the result, which disarms the machine
#   stopped UNIT    when its unit ends: reports a failure, which disarms the machine too
cd /etc/mcs-install || exit 1

# Sends a request until the server has taken it or refused it for good. Only 204 is a yes: a load balancer's page or
# redirect must not be taken for leave to erase a disk.
ask() {
  while :; do
    code=$(curl -q --config credential --cacert ca.crt --noproxy '*' --globoff --silent --show-error \
      --max-time 30 --output /dev/null --write-out '%{http_code}' "$@")
    case $code in
      204) return 0 ;;
      400 | 401 | 409 | 413) return 1 ;;
    esac
    echo "machine-config-server has not answered yet (HTTP $code); trying again"
    sleep 5
  done
}

case $1 in
  confirm)
    ask && exit 0
    echo "this machine is no longer armed, so its disk is left as it is"
    touch refused
    systemctl --no-block reboot
    exit 1
    ;;
  succeeded)
    ask --data result=ok && exit 0
    echo "the disk is installed, but machine-config-server refused the report (HTTP $code), so there is no reboot"
    exit 1
    ;;
  stopped)
    [ "$SERVICE_RESULT" != success ] && [ ! -e refused ] || exit 0
    journalctl --sync
    said=$(journalctl --quiet --output cat --lines 4 "_SYSTEMD_UNIT=$2" | tail -c 600)
    ask --data result=failed --data-urlencode "detail=$said (exit status $EXIT_STATUS)"
    ;;
esac
