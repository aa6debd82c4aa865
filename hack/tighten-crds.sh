#!/bin/sh
# Narrows controller-gen's schemas to what Go can decode. One stored object that fails to decode stops every informer
# of its kind, and the stock schemas admit quantities such as 1e1.5 or 1e-999999999 and times such as 2030-01-01t00:00:00z.
set -eu
quantity='^[+-]?([0-9]{1,19}(\\.[0-9]{0,19})?|\\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$'
time='^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$'
for file in "$1"/*.yaml; do
	awk -v quantity="$quantity" -v time="$time" '
		{ indent = $0; sub(/[^ ].*/, "", indent) }
		/^ *pattern: .*KMGTPE/ { print indent "pattern: " quantity; next }
		{ print }
		/^ *format: date-time$/ { print indent "pattern: " time }
	' "$file" >"$file.new"
	mv "$file.new" "$file"
done
