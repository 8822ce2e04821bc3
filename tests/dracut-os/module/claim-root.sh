#!/bin/sh
# shellcheck disable=SC2034 # dracut reads these.
root=test rootok=1
