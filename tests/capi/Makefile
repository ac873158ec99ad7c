# A user's Makefile, for a C program and a Fortran one. make.cmake runs it.

CFLAGS += -O2 $(shell pkg-config --cflags lacuna)
LDLIBS += $(shell pkg-config --libs lacuna)

device_training: device_training.c
	$(CC) $(CFLAGS) $^ $(LDLIBS) -o $@

builder: $(shell pkg-config --variable=fortran_module lacuna) builder.f90
	$(FC) -O2 $^ $(LDLIBS) -o $@
