	.file "prog.s"
	.include "macros.s"

	.text
	.globl limit
	func limit
	mov %edi, %eax
	test %edi, %edi
	js limit.cold
	cmp $1000, %edi
	ja limit.cold + 3	# Defect: inside the operand of the mov.
.Lresume:
	ret
	endfunc limit

	.section .text.unlikely, "ax"
	func limit.cold
	mov $0x0b0f0b0f, %eax
	jmp .Lresume
	endfunc limit.cold
