# The guard tests a copy less the lowest case, and the jump uses the value itself with a biased address.
# LLVM emits this for Zig's labelled switches. Three entries.
	.file "pick.s"
	.text
	.globl pick
	.type pick, @function
pick:	.cfi_startproc
	lea -0x24(%rdi), %ecx
	cmp $2, %ecx
	ja .Lnone
	mov %edi, %ecx
	jmp *.Ltable-0x24*8(,%rcx,8)
1:	mov $10, %eax
	ret
2:	mov $20, %eax
	ret
3:	mov $30, %eax
	ret
.Lnone:	xor %eax, %eax
	ret
	.cfi_endproc
	.size pick, .-pick
	.section .rodata
	.p2align 3
	.fill 0x24, 8, 0x41414141	# unrelated constants
.Ltable: .quad 1b, 2b, 3b
	.section .note.GNU-stack,"",@progbits
