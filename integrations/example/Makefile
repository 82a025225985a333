SNUGMAP_BITS = 32

band: main.c band.map.h
	$(CC) $(CFLAGS) -o $@ main.c -lm

include ../snugmap.mk
