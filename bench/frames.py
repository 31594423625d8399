"""OpenCV on tiny frames, where the OpenCL calls weigh most. Usage: frames.py [FRAMES]"""
import sys

import cv2
import numpy as np


def main(frames: int) -> None:
    cv2.ocl.setUseOpenCL(True)
    if not cv2.ocl.useOpenCL():
        sys.exit("OpenCV found no OpenCL device")
    frame = np.full((64, 64, 3), 7, np.uint8)
    for _ in range(frames):
        gray = cv2.cvtColor(cv2.UMat(frame), cv2.COLOR_BGR2GRAY)
        small = cv2.resize(cv2.GaussianBlur(gray, (5, 5), 1.2), (32, 32))
        assert cv2.threshold(small, 3, 255, cv2.THRESH_BINARY)[1].get().max() == 255


main(int(sys.argv[1]) if len(sys.argv) > 1 else 3000)
