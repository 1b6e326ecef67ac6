	.file "prog.s"
	.include "macros.s"

	.text
	.globl lookup
	func lookup
	and $3, %edi
	lea .Lconstants(%rip), %rax
	mov (%rax,%rdi,4), %eax
	ret
# Constants counted in the function's size. No path executes them, but read as
# code they are a branch into an instruction and a jump into clamp.cold.
.Lconstants:
	.byte 0x72, 0x01, 0xb8, 0x00
	.byte 0x00, 0x00, 0x00, 0xe9
	.long .Linside_cold - . - 4
	.long 0x06060606
	endfunc lookup

	.globl clamp
	func clamp
	mov %edi, %eax
	test %edi, %edi
	js clamp.cold
.Lresume:
	ret
	endfunc clamp

	func clamp.cold
	xor %eax, %eax
.Linside_cold:
	inc %eax
	jmp .Lresume
	endfunc clamp.cold
