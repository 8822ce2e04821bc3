#!/bin/sh
# Runs once on an installed system, which shim has just put first in the firmware's boot order.
# $1 has the network entries that came first before that, such as 0003,0004. They go back to the front.
rm -f "$0"
old=$(efibootmgr | sed -n 's/^BootOrder: //p')
front=
back=
for number in $(echo "$old" | tr , ' '); do
  case ,$1, in
    *,"$number",*) front=$front,$number ;;
    *) back=$back,$number ;;
  esac
done
new=$front$back
[ "$new" = ",$old" ] || [ -z "$front" ] || efibootmgr --quiet --bootorder "${new#,}"
