"""Train a YOLOv3. Its anchors come from k-means, unless --set anchors=[[w,h],...] gives them."""

from gluon_models.cli.main import train_script

ARCHITECTURES = ["yolov3_tiny", "yolov3_resnet18", "yolov3_darknet53"]  # The first is the default.

if __name__ == "__main__":
    train_script(__doc__, ARCHITECTURES)
