#!/bin/sh
# Tells machine-config-server, once, whether the first boot left any unit failed.
cd /etc/mcs-check-in || exit 0

until systemctl is-system-running | grep -qxE 'running|degraded'; do sleep 2; done
# A service that dies just after its start should count.
sleep 3
units=$(systemctl list-units --state=failed --plain --no-legend --full | cut -d ' ' -f 1 | head -c 4000)
result=ok
[ -z "$units" ] || result=failed

pause=2
while :; do
  code=$(curl -q --config credential --cacert ca.crt --noproxy '*' --globoff --silent --show-error --max-time 30 \
    --output /dev/null --write-out '%{http_code}' --data "result=$result" --data-urlencode "detail=$units")
  case $code in 204 | 400 | 401 | 409 | 413) break ;; esac
  echo "not reported yet (HTTP $code); trying again in $pause s"
  sleep "$pause"
  [ "$pause" -ge 30 ] || pause=$((pause * 2))
done
echo "reported '$result' (HTTP $code)"
rm -f credential
