# Makes NAME.map.h from NAME.toml or NAME.json, on a snugmap server. Copy this file into your
# project and include it. It needs GNU Make, and curl 7.76. Each variable may be set for one header:
#
#   window.map.h: SNUGMAP_TILE = 128x64
#
# The token is read from the environment's SNUGMAP_TOKEN, and is in no command line.

SNUGMAP_SERVER ?= http://127.0.0.1:8765
SNUGMAP_BITS ?= 64
SNUGMAP_PROPOSER ?= solver
SNUGMAP_TILE ?=
SNUGMAP_SHA256 ?=

snugmap_query = bits=$(SNUGMAP_BITS)&proposer=$(SNUGMAP_PROPOSER)&tile=$(SNUGMAP_TILE)

define snugmap_fetch
@echo 'snugmap $< -> $@'
@set -e; part='$@'.$$$$; trap 'rm -f "$$part"' EXIT; : >"$$part"; \
printf 'Authorization: Bearer %s\n' "$${SNUGMAP_TOKEN-}" \
  | curl -sS --fail-with-body --retry 2 -H @- --data-binary '@$<' -o "$$part" \
    '$(SNUGMAP_SERVER:/=)/v1/maps/source?$(snugmap_query)' \
  || { cat "$$part"; echo; exit 1; } >&2; \
grep -q '^// [A-Za-z0-9_]*: a thread map' "$$part" \
  || { echo 'what answered at SNUGMAP_SERVER is not a snugmap server' >&2; exit 1; }; \
if [ -n '$(SNUGMAP_SHA256)' ]; then \
  hash=$$(sha256sum <"$$part" | cut -c-64); \
  [ "$$hash" = '$(SNUGMAP_SHA256)' ] \
    || { echo "$@ has the hash $$hash, not the pinned one" >&2; exit 1; }; \
fi; \
mv "$$part" '$@'
endef

%.map.h: %.toml
	$(snugmap_fetch)

%.map.h: %.json
	$(snugmap_fetch)

.PRECIOUS: %.map.h
