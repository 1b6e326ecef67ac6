	.file "first.s"
	.include "macros.s"

	.text
	func step
	lea 1(%rdi), %eax
	ret
	endfunc step

	.globl first
	func first
	jmp step
	endfunc first
