/* `func NAME` and `endfunc NAME` give a function its type, size and unwind entry, on either architecture. */
	.macro func name
	.type \name, %function
\name:	.cfi_startproc
	.endm
	.macro endfunc name
	.cfi_endproc
	.size \name, . - \name
	.endm

/* Without this note the linker makes the stack executable, and warns. */
	.pushsection .note.GNU-stack, "", %progbits
	.popsection
