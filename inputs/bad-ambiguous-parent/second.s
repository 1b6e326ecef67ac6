	.file "second.s"
	.include "macros.s"

	.text
	func step
	lea 2(%rdi), %eax
	ret
	endfunc step

	.globl second
	func second
	jmp step
	endfunc second
