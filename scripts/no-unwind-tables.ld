/* A panic aborts and the binaries are stripped, so nothing reads these tables: an eighth of each binary.
   The compiler's own switch has no effect once LTO has merged the standard library in. The C runtime refers to its own. */
SECTIONS { /DISCARD/ : { *.rcgu.o(.eh_frame .gcc_except_table .gcc_except_table.*) *(.eh_frame_hdr) } } INSERT AFTER .text;
